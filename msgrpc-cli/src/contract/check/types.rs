//! Compares two whole types, which may be recursive.
//!
//! Each pair of a written and a read type is examined once. Every pair is taken to fit until it is shown not to,
//! which settles recursion. Only then is each written form assigned to the read form that suits it best.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::finding::{Direction, Finding};
use super::forms::{Part, diff};
use super::variants;
use crate::contract::notation;
use crate::schema::{Definitions, StepLimit};
use crate::schema::{Form, Kind, Schemas};

/// A type, and the named types that it may refer to.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub schema: &'a Value,
    pub definitions: &'a Definitions<'a>,
}

/// The differences, each with its path into the value.
pub fn compare<'a>(
    old: Type<'a>,
    new: Type<'a>,
    direction: Direction,
) -> Result<Vec<(String, Finding)>, String> {
    let (written, read) = if direction == Direction::ToServer { (old, new) } else { (new, old) };
    let pairs = examine(written, read, direction)?;
    let broken = mark(&pairs, |pair, broken| {
        pair.candidates
            .iter()
            .any(|matches| matches.iter().all(|candidate| candidate.break_count(broken) > 0))
    });
    let disjoint = mark(&pairs, |pair, disjoint| {
        !pair.written.iter().any(|form| matches!(form.kind, Kind::Any))
            && pair.candidates.iter().flatten().all(|candidate| candidate.is_disjoint(disjoint))
    });
    let mut findings = Vec::new();
    let mut waiting = VecDeque::from([(String::new(), 0)]);
    let mut seen = HashSet::from([0]);
    while let Some((path, index)) = waiting.pop_front() {
        let pair: &Pair<'_> = &pairs[index];
        let chosen: Vec<_> = pair.candidates.iter().map(|candidates| best(candidates, &broken)).collect();
        let mistaken = variants::mistaken(pair, &chosen, &broken, &disjoint, direction);
        findings.extend(
            pair.unmatched(&chosen).into_iter().chain(mistaken).map(|finding| (path.clone(), finding)),
        );
        for (form, candidate) in pair.written.iter().zip(chosen) {
            let Some(candidate) = candidate else { continue };
            let path = path.clone() + &tag_step(form).unwrap_or_default();
            findings
                .extend(candidate.findings.iter().map(|(step, it)| (format!("{path}{step}"), it.clone())));
            let parts = candidate.parts.iter().filter(|(_, part)| seen.insert(*part));
            waiting.extend(parts.map(|(step, part)| (format!("{path}{step}"), *part)));
        }
    }
    Ok(findings)
}

pub struct Pair<'a> {
    pub written: Vec<Form<'a>>,
    /// In the order in which the reader tries them.
    pub read: Vec<Form<'a>>,
    /// For each written form, the ways in which it could be read.
    pub candidates: Vec<Vec<Candidate<'a>>>,
}

pub struct Candidate<'a> {
    /// Which of the read forms.
    pub form: usize,
    /// The fields that it ignores.
    pub ignored: Vec<&'a str>,
    findings: Vec<(String, Finding)>,
    breaks: usize,
    is_disjoint: bool,
    /// The step to each part, and the index of its pair.
    parts: Vec<(String, usize)>,
    required_parts: Vec<usize>,
}

impl Candidate<'_> {
    pub fn break_count(&self, broken: &[bool]) -> usize {
        self.breaks + self.parts.iter().filter(|(_, part)| broken[*part]).count()
    }

    /// Whether it takes none of the written values.
    pub fn is_disjoint(&self, disjoint: &[bool]) -> bool {
        self.is_disjoint || self.required_parts.iter().any(|part| disjoint[*part])
    }
}

/// Every pair that can be reached from the two types, which are the first.
fn examine<'a>(written: Type<'a>, read: Type<'a>, direction: Direction) -> Result<Vec<Pair<'a>>, String> {
    let identity =
        |schemas: &Schemas<'a>| schemas.iter().map(|it| std::ptr::from_ref(*it)).collect::<Vec<_>>();
    let limit = StepLimit::new();
    let mut pairs = Vec::new();
    let mut indices = HashMap::new();
    let mut waiting = VecDeque::from([(vec![written.schema], vec![read.schema])]);
    while let Some((ours, theirs)) = waiting.pop_front() {
        let ours = written.definitions.forms(&ours, &limit)?;
        let theirs = read.definitions.forms(&theirs, &limit)?;
        let mut candidates = Vec::new();
        for written in &ours {
            // Ruling out a form is much less work than comparing one, and enums can have thousands.
            limit.spend(1 + theirs.len() / 64)?;
            let mut matches = Vec::new();
            for (form, read) in theirs.iter().enumerate() {
                let Some(diff) = diff(written, read) else { continue };
                limit.spend(1 + diff.parts.len() + diff.findings.len())?;
                let mut parts = Vec::new();
                let mut required_parts = Vec::new();
                for Part { step, written, read, is_required } in diff.parts {
                    let next = indices.len() + 1;
                    let index = *indices.entry((identity(&written), identity(&read))).or_insert_with(|| {
                        waiting.push_back((written, read));
                        next
                    });
                    parts.push((step, index));
                    required_parts.extend(is_required.then_some(index));
                }
                matches.push(Candidate {
                    form,
                    ignored: diff.ignored,
                    breaks: diff.findings.iter().filter(|(_, finding)| finding.breaks(direction)).count(),
                    findings: diff.findings,
                    is_disjoint: diff.is_disjoint,
                    parts,
                    required_parts,
                });
            }
            candidates.push(matches);
        }
        pairs.push(Pair { written: ours, read: theirs, candidates });
    }
    Ok(pairs)
}

/// Marks each pair for which `holds` is true, given the marks so far, until no more are found.
fn mark(pairs: &[Pair<'_>], holds: impl Fn(&Pair<'_>, &[bool]) -> bool) -> Vec<bool> {
    let mut parents = vec![Vec::new(); pairs.len()];
    for (index, pair) in pairs.iter().enumerate() {
        for (_, part) in pair.candidates.iter().flatten().flat_map(|candidate| &candidate.parts) {
            parents[*part].push(index);
        }
    }
    let mut marked = vec![false; pairs.len()];
    let mut worklist: Vec<_> = (0..pairs.len()).collect();
    while let Some(index) = worklist.pop() {
        if !marked[index] && holds(&pairs[index], &marked) {
            marked[index] = true;
            worklist.extend(&parents[index]);
        }
    }
    marked
}

fn best<'r, 'a>(candidates: &'r [Candidate<'a>], broken: &[bool]) -> Option<&'r Candidate<'a>> {
    candidates.iter().min_by_key(|candidate| (candidate.break_count(broken), candidate.findings.len()))
}

impl Pair<'_> {
    /// The forms on either side that have no counterpart.
    fn unmatched(&self, chosen: &[Option<&Candidate<'_>>]) -> Vec<Finding> {
        if self.written.iter().chain(&self.read).any(|form| matches!(form.kind, Kind::Untyped(_))) {
            return Vec::new();
        }
        let used: HashSet<_> = chosen.iter().flatten().map(|candidate| candidate.form).collect();
        let refused: Vec<_> =
            self.written.iter().zip(chosen).filter(|it| it.1.is_none()).map(|it| it.0).collect();
        // Like forms of an untagged enum can all suit one, without the others being new.
        let is_unused = |(index, read): &(usize, &Form<'_>)| {
            !used.contains(index)
                && self.written.iter().all(|written| written.to_string() != read.to_string())
        };
        let unused: Vec<_> = self.read.iter().enumerate().filter(is_unused).map(|it| it.1).collect();
        if !refused.is_empty() && !unused.is_empty() && !refused.iter().any(|form| is_variant(form)) {
            let shown = |forms: &[Form<'_>]| {
                let mut shown: Vec<_> = forms.iter().map(Form::to_string).collect();
                shown.dedup();
                shown.join(" | ")
            };
            return vec![Finding::Differs {
                written: shown(&self.written),
                read: shown(&self.read),
                fits: false,
            }];
        }
        let refused = refused.iter().map(|form| match variants::other_for(form, &self.read) {
            Some(other) => {
                Finding::Mistaken { written: form.to_string(), read: other.to_string(), is_certain: false }
            }
            None => Finding::Refused { form: form.to_string(), is_variant: is_variant(form) },
        });
        refused.chain(unused.iter().map(|form| Finding::Unused(form.to_string()))).collect()
    }
}

fn is_variant(form: &Form<'_>) -> bool {
    match &form.kind {
        Kind::Literal(value) => !value.is_null(),
        Kind::Object(object) => object.variant().is_some(),
        _ => false,
    }
}

/// Names a variant whose fields lie beside its tag, so that a path tells it from the others.
fn tag_step(form: &Form<'_>) -> Option<String> {
    let Kind::Object(object) = &form.kind else { return None };
    let (tag, name) = object.variant()?;
    tag.map(|_| format!("({})", notation::name(name)))
}
