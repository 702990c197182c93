//! `describe`, as people read it.

use std::collections::HashMap;

use msgrpc::{Bytes, Peer, Progress, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{listening, run_with};

/// What an export made.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Report {
    /// Without the heading.
    rows: u32,
    #[serde(rename = "file name", skip_serializing_if = "Option::is_none")]
    file: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Mode {
    Off,
    Hold { at: (f32, char) },
}

#[derive(Serialize, Deserialize)]
struct Recipe(u8);

/// A boiler.
///
/// Its docs can hold
#[doc = " \u{1b}[2Janything."]
#[msgrpc::service(version = "1.2")]
trait Plant {
    /// In millibar.
    #[rpc(query)]
    async fn read(&self) -> Result<HashMap<u8, Vec<i128>>> {
        Ok(HashMap::new())
    }
    #[rpc(idempotent, serial)]
    async fn set_mode(&self, _mode: Mode, _note: Option<String>) -> Result<(), String> {
        Ok(())
    }
    #[deprecated]
    #[rpc(deferred)]
    async fn export(&self, _recipe: Recipe, #[progress] _progress: Progress<u8>) -> Result<Report> {
        Ok(Report::default())
    }
    #[rpc(event)]
    fn sample(data: Bytes, address: [u8; 4]);
}

impl Plant for () {}

const EXPECTED: &str = r#"/// A boiler.
///
/// Its docs can hold
/// \u001b[2Janything.
service plant, version 1.2
  /// In millibar.
  query read() -> map<unsigned, list<i128>>

  serial idempotent command setMode(mode: Mode, note?: string | null) -> null, error string

  deprecated deferred command export(recipe: any(Recipe)) -> Report, progress u8

  event sample(data: bytes, address: list<u8>(length 4))

  type Mode = "Off" | { Hold: { at: [f32, string(length 1)] } }

  /// What an export made.
  type Report = {
    "file name"?: string | null,
    /// Without the heading.
    rows: u32,
  }
"#;

#[tokio::test(flavor = "multi_thread")]
async fn a_contract_is_shown_as_signatures_with_their_kinds_and_docs() {
    let (_peer, url) = listening(Peer::builder("server").expose(PlantServer::new(()))).await;
    assert_eq!(run_with(&[], &["describe", "--url", &url, "server"]).success(), EXPECTED);
}
