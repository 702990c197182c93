//! The forms that a trait and its methods can take.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use msgrpc::{Client, Code, Context, Failure, Progress, Result, Update};

use crate::{Pair, method_names};

trait Named {
    fn name(&self) -> &str;
}

#[msgrpc::service]
trait Counter: Named + Send + Sync + 'static
where
    Self: Debug,
{
    const STEP: u8 = 1;

    async fn add(&self, amount: u8) -> Result<u8>;

    async fn step(&self) -> Result<String> {
        let count = self.add(Self::STEP).await?;
        Ok(self.label(&count))
    }

    async fn patterns(&self, mut sum: u8, _: bool, (a, b): (u8, u8), [c, ..]: [u8; 2]) -> Result<Box<[u8]>>
    where
        Self: Sized,
    {
        if sum == 0 {
            return Ok(Box::new([]));
        }
        sum += a + b + c;
        Ok(Box::new([sum]))
    }

    fn label<T: Debug>(&self, count: &T) -> String {
        format!("{} {count:?}", self.name())
    }
}

#[derive(Debug, Default)]
struct Tally(AtomicU8);

impl Named for Tally {
    fn name(&self) -> &str {
        "tally"
    }
}

impl Counter for Tally {
    const STEP: u8 = 5;

    async fn add(&self, amount: u8) -> Result<u8> {
        Ok(self.0.fetch_add(amount, Ordering::SeqCst) + amount)
    }
}

#[tokio::test]
async fn default_bodies_use_supertraits_constants_helpers_and_patterns() {
    let tally = Arc::new(Tally::default());
    let pair = Pair::serving(CounterServer::from_arc(tally.clone())).await;
    let counter: CounterClient = pair.client();
    assert_eq!(counter.step().await.unwrap(), "tally 5");
    assert_eq!(*counter.patterns(1, true, (2, 3), [4, 9]).await.unwrap(), [10]);
    assert_eq!(tokio::spawn(async move { tally.step().await }).await.unwrap().unwrap(), "tally 10");
    assert_eq!(method_names::<CounterClient>(), ["add", "step", "patterns"]);
}

mod aliased {
    pub type Result<T> = std::result::Result<T, String>;
    pub type Answer = msgrpc::Result<u8, msgrpc::Failure<String>>;
    pub type Steps = msgrpc::Progress<u8>;
    pub type Call = msgrpc::Context;

    #[msgrpc::service]
    pub(super) trait Aliased {
        async fn own(&self) -> Result<u8> {
            Err("jammed".to_owned())
        }

        async fn either(&self) -> Answer {
            Err(msgrpc::Error::not_run(msgrpc::Code::Busy, "later"))?
        }

        #[rpc(deferred)]
        async fn work(&self, #[progress] steps: Steps, by: u8, #[context] cx: &Call) -> Result<String> {
            steps.report(by);
            Ok(cx.method().to_owned())
        }
    }

    impl Aliased for () {}
}

#[tokio::test]
async fn types_are_known_through_any_alias() {
    let pair = Pair::serving(aliased::AliasedServer::new(())).await;
    let client: aliased::AliasedClient = pair.client();
    assert!(matches!(client.own().await, Err(Failure::App(text)) if text == "jammed"));
    assert_eq!(pair.dynamic().call("aliased", "own", []).await.unwrap_err().code(), Code::Exception);
    assert_eq!(client.either().await.unwrap_err().code(), Code::Busy);

    let mut ticket = client.work(3).await.unwrap();
    assert_eq!(ticket.progress().await, Some(3));
    assert_eq!(ticket.outcome().await.unwrap(), "work");
    assert!(aliased::AliasedClient::contract().methods()[2].progress().is_some());
}

macro_rules! register {
    ($(#[$mark:meta])* $visibility:vis $name:ident at $path:literal, $version:expr, $context:ty, $progress:ty,
     $output:ty, $($argument:ident: $type:ty),* => $body:block) => {
        #[msgrpc::service(name = $path, version = $version)]
        $visibility trait $name {
            $(#[$mark])*
            #[expect(clippy::too_many_arguments)]
            async fn sum(&self, #[context] _cx: $context, #[progress] _p: $progress, $($argument: $type),*) -> $output $body

            #[rpc(event)]
            #[allow(clippy::too_many_arguments)]
            fn summed($($argument: $type),*);
        }
    };
}

const VERSION: &str = "3.1";

register! {
    /// Adds.
    #[cfg(test)]
    #[rpc(query, deferred)]
    pub(crate) Wide at "adder", VERSION, &Context, Progress<u8>, Result<u8>,
    a: u8, b: u8, c: u8, d: u8, e: u8, f: u8, g: u8, h: u8, i: u8, j: u8, k: u8, l: u8, m: u8, n: Option<u8>
    => { Ok(a + b + c + d + e + f + g + h + i + j + k + l + m + n.unwrap_or(100)) }
}

impl Wide for () {}

#[tokio::test]
async fn a_macro_can_write_the_trait_and_give_it_many_arguments() {
    let events = WideEvents::new();
    let pair = Pair::serving(WideServer::new(()).events(events.clone())).await;
    let wide: WideClient = pair.client();
    let ticket = wide.sum(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, None).await.unwrap();
    assert_eq!(ticket.outcome().await.unwrap(), 191);

    let mut sums = wide.summed().await.unwrap();
    events.summed(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, Some(14));
    assert!(matches!(sums.recv().await, Some(Update::Event((1, 2, .., 13, Some(14))))));
    assert_eq!((WideClient::PATH, WideClient::VERSION), ("adder", Some("3.1")));
    assert_eq!(WideClient::contract().methods()[0].doc(), Some("Adds."));
}

#[tokio::test]
async fn a_trait_can_be_declared_in_a_function_and_extend_another_service() {
    #[msgrpc::service]
    trait Base {
        async fn id(&self) -> Result<u8> {
            Ok(1)
        }
    }

    #[msgrpc::service]
    trait Derived: Base {
        #[deprecated]
        async fn id(&self) -> Result<u8> {
            Ok(Base::id(self).await? + 1)
        }
    }

    struct Both;
    impl Base for Both {}
    impl Derived for Both {}

    let server =
        msgrpc::Peer::builder("server").expose(BaseServer::new(Both)).expose(DerivedServer::new(Both));
    let pair = Pair::start(server).await;
    assert_eq!(pair.client::<BaseClient>().id().await.unwrap(), 1);
    #[expect(deprecated)]
    let derived = pair.client::<DerivedClient>().id();
    assert_eq!(derived.await.unwrap(), 2);
    assert!(DerivedClient::contract().methods()[0].is_deprecated());
}

#[test]
fn doc_comments_of_every_style_reach_the_contract() {
    #[msgrpc::service]
    trait Documented {
        /// First.
        ///
        /// - an item
        ///   that goes on
        ///
        #[doc = concat!(" Made ", "up.")]
        #[doc(alias = "other")]
        #[rpc(event)]
        fn lines();

        /** A block. */
        #[rpc(event)]
        fn block();
    }

    let contract = DocumentedClient::contract();
    let docs: Vec<_> = contract.events().iter().map(|event| event.doc().unwrap()).collect();
    assert_eq!(docs, ["First.\n\n- an item\n  that goes on\n\nMade up.", "A block."]);
}
