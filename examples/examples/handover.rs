//! A fence keeps the former operator's commands from running after a hand-over.

use msgrpc::{Code, Context, Error, Peer, Result, Target};

#[msgrpc::service]
trait Crane {
    /// Takes control, if `from` still has it.
    async fn take_over(&self, #[context] cx: &Context, from: Option<String>, to: String) -> Result<()>;

    async fn lift(&self, #[context] cx: &Context, metres: f64) -> Result<()>;
}

struct Hoist;

impl Crane for Hoist {
    async fn take_over(&self, cx: &Context, from: Option<String>, to: String) -> Result<()> {
        match cx.owner().replace(from.as_deref(), Some(&to)).await? {
            true => Ok(()),
            false => Err(Error::not_run(Code::NotInControl, "somebody else took over first")),
        }
    }

    async fn lift(&self, cx: &Context, metres: f64) -> Result<()> {
        // msgrpc compares a fence that is there. Whether one is required is the service's decision.
        let shift = cx.fence().ok_or_else(|| Error::not_run(Code::NotInControl, "take over first"))?;
        println!("lifting {metres} m for {shift}");
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let _crane =
        Peer::builder("crane").expose(CraneServer::new(Hoist)).connect("memory://yard").start().await?;
    let cab = Peer::builder("cab").connect("memory://yard").start().await?;
    let unfenced: CraneClient = cab.client("crane");
    let [early, late]: [CraneClient; 2] =
        ["early-shift", "late-shift"].map(|shift| cab.client(Target::new("crane").fence(shift)));

    unfenced.take_over(None, "early-shift".into()).await?;
    early.lift(2.0).await?;

    unfenced.take_over(Some("early-shift".into()), "late-shift".into()).await?;
    let refusal = early.lift(5.0).await.expect_err("the early shift is no longer the owner");
    assert!(refusal.code() == Code::OwnershipChanged && !refusal.may_have_run());
    println!("the early shift's command did not run: {refusal}");
    late.lift(1.0).await
}
