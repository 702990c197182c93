//! `cfg` and `cfg_attr`. `test` is the condition that holds here.

use msgrpc::contract::Semantics;
use msgrpc::{Client, Code, Context, Result};

use crate::{Pair, method_names};

#[msgrpc::service]
trait Valve {
    #[cfg(not(test))]
    async fn absent(&self, value: NeverDeclared) -> Result<()>;

    #[cfg(not(test))]
    async fn either(&self) -> Result<String>;
    #[cfg(test)]
    async fn either(&self) -> Result<u8>;

    #[cfg_attr(test, rpc(query), doc = "Chosen.")]
    #[cfg_attr(not(test), rpc(name = "other"))]
    async fn marked(
        &self,
        #[cfg(not(test))] absent: NeverDeclared,
        #[cfg_attr(test, context)] cx: &Context,
        #[cfg(test)] present: u8,
    ) -> Result<String>;

    #[cfg_attr(test, cfg(not(test)))]
    async fn nested(&self) -> Result<()>;

    #[cfg(not(test))]
    #[rpc(event)]
    fn silent(value: NeverDeclared);
}

/// The name is free, since the only event is switched off.
struct ValveEvents;

impl Valve for ValveEvents {
    async fn either(&self) -> Result<u8> {
        Ok(1)
    }

    async fn marked(&self, cx: &Context, present: u8) -> Result<String> {
        Ok(format!("{} {present}", cx.caller()))
    }
}

#[msgrpc::service]
#[cfg(not(test))]
trait Valve {}

#[test]
fn what_is_switched_off_is_absent_from_the_contract() {
    assert_eq!(method_names::<ValveClient>(), ["either", "marked"]);
    let contract = ValveClient::contract();
    let marked = &contract.methods()[1];
    assert_eq!(
        (marked.semantics(), marked.doc(), marked.params().len()),
        (Semantics::Query, Some("Chosen."), 1)
    );
    assert!(contract.events().is_empty());
}

#[tokio::test]
async fn only_what_is_switched_on_is_served() {
    let pair = Pair::serving(ValveServer::new(ValveEvents)).await;
    let valve: ValveClient = pair.client();
    assert_eq!(valve.either().await.unwrap(), 1);
    assert_eq!(valve.marked(2).await.unwrap(), "caller 2");
    assert_eq!(pair.dynamic().call("valve", "absent", []).await.unwrap_err().code(), Code::MethodNotFound);
}
