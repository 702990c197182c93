//! `msgrpc check`: what changed between two contracts, and whether callers built for the older one still work.
//!
//! `members` compares services, methods and events. For their types, `schema::expand` follows references and
//! alternatives, `forms` compares a form that is written with one that is read, `types` carries that through
//! whole types, `variants` looks for values that another variant would take, and `finding` judges each difference by the direction in which the value travels.

mod finding;
mod forms;
mod members;
mod types;
mod variants;

use std::fmt;

use serde::Serialize;
use serde_json::json;

use crate::error::{Error, Result};
use crate::network::Network;
use crate::output;
use crate::source::Source;

const EXAMPLES: &str = "Examples:
  msgrpc check released.json plant.json       Compare two files
  msgrpc check peer:plantServer plant.json    Compare what runs now with what is about to

The exit status is 1 if a change breaks callers that were built for OLD.";

/// List the changes between two contracts, and fail on those that break callers
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The contract that deployed callers were built for: a file, - for standard input, or peer:NAME
    old: Source,
    /// The contract that is to serve them, given likewise
    new: Source,
    /// Fail on warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// Accept every change to a service whose version differs before its first dot
    #[arg(long)]
    allow_major: bool,
    /// Print one JSON object, with the verdict and the changes
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        if self.old == Source::StandardInput && self.new == Source::StandardInput {
            return Err(
                Error::usage("standard input holds only one contract").hint("name a file for the other")
            );
        }
        let old = self.old.load(&self.network).await?;
        let new = self.new.load(&self.network).await?;
        let mut changes = members::compare(&old, &new, self.allow_major)?;
        changes.sort_by_key(|change| change.severity);
        let count = |severity| changes.iter().filter(|change| change.severity == severity).count();
        let verdict = match (count(Severity::Breaking), count(Severity::Warning)) {
            (0, warnings @ 1..) if self.deny_warnings => {
                Err(format!("{warnings} warning(s), and --deny-warnings is set"))
            }
            (0, _) if changes.is_empty() => Ok("no changes"),
            (0, _) if count(Severity::Accepted) > 0 => Ok("no breaking changes within a major version"),
            (0, _) => Ok("no breaking changes"),
            (1, _) => Err(format!("1 change breaks callers built for {}", self.old)),
            (count, _) => Err(format!("{count} changes break callers built for {}", self.old)),
        };
        if self.json {
            output::line(json!({ "passed": verdict.is_ok(), "changes": changes }))?;
        } else {
            changes.iter().try_for_each(output::line)?;
            verdict.iter().try_for_each(output::line)?;
        }
        verdict.map(drop).map_err(Error::failed)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Breaking,
    /// Calls still succeed but may act differently, or the contracts do not tell.
    Warning,
    /// It would be one of those, but comes with an intended major version.
    Accepted,
    Compatible,
}

#[derive(Serialize)]
struct Change {
    severity: Severity,
    place: String,
    #[serde(rename = "change")]
    what: String,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Breaking => "breaking",
            Severity::Warning => "warning",
            Severity::Accepted => "accepted",
            Severity::Compatible => "compatible",
        };
        write!(f, "{severity}: {}: {}", self.place, self.what)
    }
}
