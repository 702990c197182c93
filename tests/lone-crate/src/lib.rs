//! Compiling this crate, also with Clippy, is most of the test.

#![deny(warnings, missing_docs, missing_debug_implementations, rust_2018_idioms, unreachable_pub)]
#![deny(unused_qualifications, unused_results, trivial_casts, single_use_lifetimes, let_underscore_drop)]
#![deny(clippy::pedantic, clippy::nursery)]
#![forbid(unsafe_code)]

use rpc::{Context, Progress, Result};

/// Every kind of member.
#[rpc::service(crate = rpc, version = env!("CARGO_PKG_VERSION"))]
pub trait Plant: std::fmt::Debug + Send {
    /// A query, named by a word that later editions reserve.
    #[rpc(query)]
    async fn gen(&self) -> Result<Vec<u8>>;

    /// A command with a body.
    #[rpc(idempotent, serial)]
    async fn write(&self, #[context] cx: &Context, mut text: String, _unused: u8, _: u8) -> Result<String> {
        text.push_str(cx.caller());
        Ok(text)
    }

    /// What Clippy says of a declaration, it says only once.
    #[allow(
        clippy::wrong_self_convention,
        clippy::new_ret_no_self,
        clippy::option_option,
        clippy::type_complexity
    )]
    async fn new(&self, into_one: Option<Option<Vec<(u8, Vec<u8>)>>>) -> Result<(), String>;

    /// A ticket.
    #[cfg_attr(not(any()), rpc(deferred))]
    async fn report(&self, #[progress] progress: Progress<(u8, String)>) -> Result<()>;

    /// An old method.
    #[deprecated = "use `write`"]
    async fn set(&self) -> Result<()>;

    /// A lint that is expected of the trait is not expected of what is made from it.
    #[expect(clippy::too_many_arguments)]
    async fn many(&self, a1: u8, a2: u8, a3: u8, a4: u8, a5: u8, a6: u8, a7: u8, a8: u8) -> Result<()>;

    /// An event.
    #[rpc(event)]
    fn alarm(text: String, _level: u8);
}

/// Nothing at all.
#[rpc::service(crate = "::rpc")]
pub trait Empty {}

/// A whole service that is on its way out.
#[deprecated]
#[rpc::service(crate = rpc)]
pub trait Retired {
    /// An event.
    #[rpc(event)]
    fn gone();
}

/// A framework's own macro, which finds msgrpc through the framework.
#[macro_export]
macro_rules! probe {
    ($name:ident) => {
        /// Answers if it is there.
        #[$crate::runtime::service(crate = $crate::runtime)]
        pub trait $name {
            /// Answers.
            async fn ping(&self) -> $crate::runtime::Result<()>;
        }
    };
}

pub use rpc as runtime;

probe!(Probe);

/// The client of a service whose server is never made.
#[must_use]
pub fn private_contract() -> rpc::contract::Service {
    <shadowed::InnerClient as rpc::Client>::contract()
}

#[no_implicit_prelude]
#[expect(dead_code, non_camel_case_types, clippy::redundant_pub_crate)]
mod shadowed {
    struct Result;
    struct Option;
    struct Ok;
    struct Err;
    struct Some;
    struct None;
    struct Box;
    struct Arc;
    struct f;
    struct str;
    struct bool;
    trait Send {}
    trait Sync {}
    trait Future {}
    trait Clone {}
    trait Default {}
    mod core {}
    mod std {}
    mod msgrpc {}

    #[::rpc::service(crate = ::rpc, version = "1")]
    pub(crate) trait Inner {
        #[rpc(deferred)]
        async fn run(&self, steps: u8, #[progress] _progress: ::rpc::Progress<u8>) -> ::rpc::Result<u8> {
            ::rpc::Result::Ok(steps)
        }

        #[rpc(event)]
        fn done(steps: u8);
    }
}

#[test]
fn the_contracts_have_their_schemas() {
    let plant = <PlantClient as rpc::Client>::contract();
    assert_eq!(plant.version(), Some(env!("CARGO_PKG_VERSION")));
    assert_eq!(plant.methods()[0].name(), "gen");
    assert_eq!(private_contract().methods()[0].progress().unwrap().get("format").unwrap(), "uint8");
}
