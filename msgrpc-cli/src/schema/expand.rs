//! Follows the references and alternatives at the top of a type, until only its forms remain.

use std::cell::Cell;
use std::collections::HashMap;

use msgrpc::contract::Service;
use serde_json::Value;

use super::{Form, Keywords, Schemas, Subschemas, definition_name};

/// Alternatives multiply, and a contract may be untrusted. No type that a program uses comes near this.
const MAX_STEPS: usize = 2_000_000;

/// The work that comparing one type may still take.
pub struct StepLimit(Cell<usize>);

impl StepLimit {
    pub fn new() -> Self {
        Self(Cell::new(MAX_STEPS))
    }

    pub fn with_more(steps: usize) -> Self {
        Self(Cell::new(MAX_STEPS.saturating_add(steps)))
    }

    pub fn spend(&self, steps: usize) -> Result<(), String> {
        let left = self.0.get().checked_sub(steps).ok_or("the type has too many alternatives")?;
        self.0.set(left);
        Ok(())
    }
}

/// The named types of one service.
pub struct Definitions<'a>(HashMap<&'a str, &'a Value>);

/// One choice among the alternatives met so far.
#[derive(Clone)]
struct Branch<'a> {
    read: Keywords<'a>,
    unread: Schemas<'a>,
    /// The alternatives that are still to be chosen from.
    choices: Vec<&'a [Value]>,
}

impl<'a> Definitions<'a> {
    pub fn of(service: &'a Service) -> Self {
        Self(service.definitions().map(|(name, schema)| (name, schema.as_value())).collect())
    }

    pub fn forms(&self, schemas: &Schemas<'a>, limit: &StepLimit) -> Result<Vec<Form<'a>>, String> {
        let mut forms = Vec::new();
        let mut branches =
            vec![Branch { read: Keywords::default(), unread: schemas.clone(), choices: vec![] }];
        while let Some(mut branch) = branches.pop() {
            if !self.read(&mut branch, limit)? {
                continue;
            }
            let Some(choices) = branch.choices.pop() else {
                forms.extend(branch.read.forms());
                continue;
            };
            limit.spend(choices.len() * (branch.read.0.len() + branch.choices.len()))?;
            branches
                .extend(choices.iter().rev().map(|choice| Branch { unread: vec![choice], ..branch.clone() }));
        }
        Ok(forms)
    }

    /// Reads all that holds without a further choice, and tells whether any value can take this branch.
    fn read(&self, branch: &mut Branch<'a>, limit: &StepLimit) -> Result<bool, String> {
        while let Some(schema) = branch.unread.pop() {
            limit.spend(1 + branch.read.0.len())?;
            let keywords = match schema {
                Value::Object(keywords) => keywords,
                Value::Bool(true) => continue,
                Value::Bool(false) => return Ok(false),
                other => return Err(format!("{other} is not a schema")),
            };
            // A type that is itself, as `struct Chain(Option<Box<Chain>>)` is, gains no form by that.
            if branch.read.0.iter().any(|earlier| std::ptr::eq(*earlier, keywords)) {
                let is_settled = branch.choices.is_empty() && branch.unread.is_empty();
                if is_settled && !branch.read.has("type") {
                    return Ok(false);
                }
                continue;
            }
            branch.read.0.push(keywords);
            let Subschemas { reference, all_of, choices } = Subschemas::of(keywords);
            branch.unread.extend(all_of);
            branch.choices.extend(choices);
            if let Some(reference) = reference {
                let target = definition_name(reference).and_then(|name| self.0.get(name));
                let target = target.ok_or_else(|| format!("{reference} is not among the service's $defs"))?;
                branch.unread.push(target);
            }
        }
        Ok(true)
    }
}
