//! What the doctor says.

use std::cell::Cell;
use std::fmt::Display;

use msgrpc::Value;

use crate::error::{Error, Result};
use crate::{output, secrets};

#[derive(Clone, Copy)]
pub enum Topic {
    Connection,
    Tls,
    Credentials,
    Broker,
    Rights,
    Presence,
    Frozen,
    Key,
    Clock,
    Name,
    Server,
}

impl Topic {
    fn as_str(self) -> &'static str {
        match self {
            Self::Connection => "connection",
            Self::Tls => "tls",
            Self::Credentials => "credentials",
            Self::Broker => "broker",
            Self::Rights => "rights",
            Self::Presence => "presence",
            Self::Frozen => "frozen",
            Self::Key => "key",
            Self::Clock => "clock",
            Self::Name => "name",
            Self::Server => "server",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Ok,
    /// Calls work, and something else may not.
    Warning,
    Problem,
    /// Something is wrong, and the findings that follow say what it may be.
    Unsure,
    Possible,
}

pub struct Finding {
    level: Level,
    topic: Topic,
    cause: String,
    remedy: Option<String>,
}

impl Finding {
    pub fn ok(topic: Topic, what: impl Display) -> Self {
        Self { level: Level::Ok, topic, cause: what.to_string(), remedy: None }
    }

    pub fn warning(topic: Topic, cause: impl Display, remedy: impl Display) -> Self {
        Self { level: Level::Warning, ..Self::problem(topic, cause, remedy) }
    }

    pub fn problem(topic: Topic, cause: impl Display, remedy: impl Display) -> Self {
        Self { level: Level::Problem, topic, cause: cause.to_string(), remedy: Some(remedy.to_string()) }
    }
}

pub struct Report {
    as_json: bool,
    has_problem: Cell<bool>,
}

impl Report {
    pub fn new(as_json: bool) -> Self {
        Self { as_json, has_problem: Cell::new(false) }
    }

    pub fn add(&self, Finding { level, topic, cause, remedy }: Finding) -> Result {
        if !matches!(level, Level::Ok | Level::Warning) {
            self.has_problem.set(true);
        }
        let level = match level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Problem => "problem",
            Level::Unsure => "unsure",
            Level::Possible => "possible",
        };
        let (topic, cause) = (topic.as_str(), secrets::masked(cause));
        if self.as_json {
            let fields = [("level", level), ("topic", topic), ("cause", &cause)];
            let fields = fields.into_iter().chain(remedy.as_deref().map(|remedy| ("remedy", remedy)));
            return output::line(fields.map(|(name, text)| (name, Value::from(text))).collect::<Value>());
        }
        output::line(format_args!("{level:<9}{topic}: {cause}"))?;
        remedy.map_or(Ok(()), |remedy| output::line(format_args!("{:9}remedy: {remedy}", "")))
    }

    /// Adds problems that look alike from outside. A single one is certain.
    pub fn add_one_of(
        &self,
        symptom: impl Display,
        next_step: impl Display,
        mut causes: Vec<Finding>,
    ) -> Result {
        if causes.len() == 1 {
            return self.add(causes.remove(0));
        }
        let symptom = format!("{symptom}, and from outside the causes below cannot be told apart");
        self.add(Finding { level: Level::Unsure, ..Finding::problem(Topic::Server, symptom, next_step) })?;
        causes.into_iter().try_for_each(|cause| self.add(Finding { level: Level::Possible, ..cause }))
    }

    pub fn verdict(&self) -> Result {
        if self.has_problem.get() { Err(Error::reported()) } else { Ok(()) }
    }
}
