//! Compares services, methods, events and their lists of arguments.

use msgrpc::contract::{Contract, Event, Method, Param, Semantics, Service};
use msgrpc::schemars::Schema;

use super::Change;
use super::Severity::{self, Accepted, Breaking, Compatible, Warning};
use super::finding::{Direction, Finding};
use super::types::{self, Type};
use crate::contract::notation::{self, name};
use crate::error::{Error, Result};
use crate::schema::Definitions;
use crate::schema::UNTYPED;

pub fn compare(old: &Contract, new: &Contract, allows_major: bool) -> Result<Vec<Change>> {
    let mut changes = Changes::default();
    if old.name() != new.name() {
        let what = format!("the peer is now named {}; callers address it by name", name(new.name()));
        changes.add(Warning, &name(old.name()), what);
    }
    for (place, old, new) in changes.matched("", "service", old.services(), new.services(), Service::name) {
        let definitions = (Definitions::of(old), Definitions::of(new));
        let first = changes.0.len();
        Comparison { changes: &mut changes, definitions: &definitions }.service(&place, old, new)?;
        if allows_major && is_major_change(old.version(), new.version()) {
            for change in &mut changes.0[first..] {
                change.severity = change.severity.max(Accepted);
            }
        }
    }
    for service in new.services() {
        changes.untyped(service);
    }
    Ok(changes.0)
}

fn is_major_change(old: Option<&str>, new: Option<&str>) -> bool {
    old.zip(new).is_some_and(|(old, new)| old.split('.').next() != new.split('.').next())
}

#[derive(Default)]
struct Changes(Vec<Change>);

impl Changes {
    fn add(&mut self, severity: Severity, place: &str, what: impl Into<String>) {
        self.0.push(Change { severity, place: place.to_owned(), what: what.into() });
    }

    /// Notes what only one side has, and gives the rest in pairs, each with its place.
    fn matched<'a, T>(
        &mut self,
        prefix: &str,
        noun: &str,
        old: &'a [T],
        new: &'a [T],
        name_of: fn(&T) -> &str,
    ) -> Vec<(String, &'a T, &'a T)> {
        let place = |item| format!("{prefix}{}", name(name_of(item)));
        let same_name = |item, among: &'a [T]| among.iter().find(|other| name_of(other) == name_of(item));
        let mut pairs = Vec::new();
        for item in old {
            match same_name(item, new) {
                Some(other) => pairs.push((place(item), item, other)),
                None => self.add(Breaking, &place(item), format!("{noun} removed")),
            }
        }
        for item in new.iter().filter(|item| same_name(item, old).is_none()) {
            self.add(Compatible, &place(item), format!("{noun} added"));
        }
        pairs
    }

    /// Names the members whose types cannot be compared, unless that is all of them.
    fn missing_schemas(&mut self, place: &str, which: &str, service: &Service) {
        let are_missing = |params: &[Param]| params.iter().any(|param| param.schema().is_none());
        let methods =
            service.methods().iter().map(|it| (it.name(), are_missing(it.params()) || it.result().is_none()));
        let events = service.events().iter().filter(|it| !it.params().is_empty());
        let members: Vec<_> = methods.chain(events.map(|it| (it.name(), are_missing(it.params())))).collect();
        if members.len() > 1 && members.iter().all(|(_, is_missing)| *is_missing) {
            return self.add(
                Warning,
                place,
                format!("the {which} contract has no schemas, so types are not compared"),
            );
        }
        for (member, _) in members.into_iter().filter(|(_, is_missing)| *is_missing) {
            let what = format!("the {which} contract lacks a schema, so that type is not compared");
            self.add(Warning, &format!("{place}.{}", name(member)), what);
        }
    }

    /// Warns of each type whose next change would go unseen.
    fn untyped(&mut self, service: &Service) {
        let mut warn = |member: &str, params: &[Param], others: &[(&str, Option<&Schema>)]| {
            let params = params.iter().map(|it| (format!("argument {}", name(it.name())), it.schema()));
            for (part, schema) in params.chain(others.iter().map(|(part, it)| ((*part).to_owned(), *it))) {
                if let Some(type_name) = schema.and_then(untyped_name) {
                    let place = format!("{}.{}: {part}", name(service.name()), name(member));
                    let what = format!(
                        "{type_name} is described as any value; derive JsonSchema to have it checked"
                    );
                    self.add(Warning, &place, what);
                }
            }
        };
        for it in service.methods() {
            warn(
                it.name(),
                it.params(),
                &[
                    ("stream", it.stream_param().and_then(Param::schema)),
                    ("result", it.result()),
                    ("progress", it.progress()),
                    ("error", it.error()),
                ],
            );
        }
        for event in service.events() {
            warn(event.name(), event.params(), &[]);
        }
    }
}

fn untyped_name(schema: &Schema) -> Option<&str> {
    schema.get(UNTYPED)?.as_str()
}

struct Comparison<'a> {
    changes: &'a mut Changes,
    /// The old and the new.
    definitions: &'a (Definitions<'a>, Definitions<'a>),
}

impl<'a> Comparison<'a> {
    fn service(&mut self, place: &str, old: &'a Service, new: &'a Service) -> Result {
        self.version(place, old.version(), new.version());
        self.documentation(place, (old.doc(), false), (new.doc(), false));
        self.changes.missing_schemas(place, "old", old);
        self.changes.missing_schemas(place, "new", new);
        let prefix = format!("{place}.");
        for (place, old, new) in
            self.changes.matched(&prefix, "method", old.methods(), new.methods(), Method::name)
        {
            self.behaviour(&place, old, new);
            self.documentation(&place, (old.doc(), old.is_deprecated()), (new.doc(), new.is_deprecated()));
            self.arguments(&place, old.params(), new.params(), Direction::ToServer)?;
            self.streams(&place, old, new)?;
            self.answers(&place, old, new)?;
        }
        for (place, old, new) in
            self.changes.matched(&prefix, "event", old.events(), new.events(), Event::name)
        {
            self.documentation(&place, (old.doc(), old.is_deprecated()), (new.doc(), new.is_deprecated()));
            self.retention(&place, old, new);
            self.arguments(&place, old.params(), new.params(), Direction::ToCaller)?;
        }
        Ok(())
    }

    fn version(&mut self, place: &str, old: Option<&str>, new: Option<&str>) {
        let what = format!("version changed from {} to {}", old.unwrap_or("none"), new.unwrap_or("none"));
        if is_major_change(old, new) {
            self.changes.add(Breaking, place, what + "; callers get IncompatibleVersion");
        } else if old != new {
            self.changes.add(Compatible, place, what);
        }
    }

    /// Compares doc comments, and whether the member is deprecated.
    fn documentation(&mut self, place: &str, old: (Option<&str>, bool), new: (Option<&str>, bool)) {
        if old.0 != new.0 {
            self.changes.add(Compatible, place, "documentation changed");
        }
        if old.1 != new.1 {
            self.changes.add(
                Compatible,
                place,
                if new.1 { "now deprecated" } else { "no longer deprecated" },
            );
        }
    }

    fn behaviour(&mut self, place: &str, old: &Method, new: &Method) {
        let risk = |method: &Method| match method.semantics() {
            Semantics::Query => 0,
            Semantics::IdempotentCommand => 1,
            _ => 2,
        };
        let kinds = format!("changed from {} to {}", old.semantics(), new.semantics());
        if risk(new) > risk(old) {
            self.changes.add(Breaking, place, kinds + ", which is less safe to repeat");
        } else if risk(new) < risk(old) {
            self.changes.add(Compatible, place, kinds);
        }
        match (old.is_deferred(), new.is_deferred()) {
            (false, true) => self.changes.add(Breaking, place, "now deferred: it answers with a ticket"),
            (true, false) => {
                self.changes.add(Breaking, place, "no longer deferred: it answers without a ticket")
            }
            _ => {}
        }
        match (old.is_leased(), new.is_leased()) {
            (false, true) => {
                self.changes.add(Breaking, place, "now leased: only a lease's holder may call it")
            }
            (true, false) => {
                self.changes.add(Warning, place, "no longer leased: a lease keeps nobody from it")
            }
            _ => {}
        }
        match (old.is_latest(), new.is_latest()) {
            (false, true) => self.changes.add(Warning, place, "now latest: a newer call can supersede one"),
            (true, false) => self.changes.add(Compatible, place, "no longer latest"),
            _ => {}
        }
        if old.is_cancellable() != new.is_cancellable() {
            let change = if new.is_cancellable() { "now cancellable" } else { "no longer cancellable" };
            self.changes.add(Compatible, place, change);
        }
        match (old.is_serial(), new.is_serial()) {
            (false, true) => self.changes.add(Compatible, place, "now serial"),
            (true, false) => {
                self.changes.add(Warning, place, "no longer serial: calls may overlap and overtake")
            }
            _ => {}
        }
    }

    fn streams(&mut self, place: &str, old: &'a Method, new: &'a Method) -> Result {
        match (old.returns_stream(), new.returns_stream()) {
            (false, true) => self.changes.add(Breaking, place, "now returns a stream"),
            (true, false) => self.changes.add(Breaking, place, "no longer returns a stream"),
            _ => {}
        }
        match (old.stream_param(), new.stream_param()) {
            (None, Some(_)) => self.changes.add(Breaking, place, "now takes a stream"),
            (Some(_), None) => self.changes.add(Breaking, place, "no longer takes a stream"),
            (Some(old), Some(new)) => {
                let place = format!("{place}: stream {}", name(old.name()));
                self.types(&place, old.schema(), new.schema(), Direction::ToServer, false)?;
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn retention(&mut self, place: &str, old: &Event, new: &Event) {
        match (old.is_state(), new.is_state()) {
            (false, true) => {
                self.changes.add(Warning, place, "now a state: a newer value replaces one that waits")
            }
            (true, false) => {
                self.changes.add(Breaking, place, "no longer a state: subscribers get no present value")
            }
            _ => {}
        }
        if old.history() != new.history() {
            let severity = if new.history() < old.history() { Warning } else { Compatible };
            self.changes.add(
                severity,
                place,
                format!("history changed from {} to {}", old.history(), new.history()),
            );
        }
    }

    /// Arguments travel by position. A server refuses surplus ones, while a subscriber ignores them.
    fn arguments(
        &mut self,
        member: &str,
        old: &'a [Param],
        new: &'a [Param],
        direction: Direction,
    ) -> Result {
        let place = |param: &Param| format!("{member}: argument {}", name(param.name()));
        let position = |param: &Param, among: &[Param]| among.iter().position(|it| it.name() == param.name());
        for (index, before) in old.iter().enumerate() {
            let place = place(before);
            // Where the types allow it, a moved argument is taken for another without any error.
            if let Some(moved) = position(before, new).filter(|moved| *moved != index) {
                self.changes.add(
                    Breaking,
                    &place,
                    format!("moved from position {} to {}", index + 1, moved + 1),
                );
                continue;
            }
            let Some(after) =
                new.get(index).filter(|after| position(after, old).is_none_or(|was| was == index))
            else {
                self.changes.add(Breaking, &place, "removed");
                continue;
            };
            if before.name() != after.name() {
                self.changes.add(Compatible, &place, format!("renamed to {}", name(after.name())));
            }
            if direction == Direction::ToServer
                && before.is_optional() != after.is_optional()
                && after.schema().is_some()
            {
                let finding = if after.is_optional() {
                    Finding::AlwaysWritten
                } else {
                    Finding::LeftOut { nullable: false }
                };
                let (severity, what) = finding.classify(direction);
                self.changes.add(severity, &place, what);
            }
            self.types(&place, before.schema(), after.schema(), direction, false)?;
        }
        for (index, added) in new.iter().enumerate().filter(|(_, param)| position(param, old).is_none()) {
            let (severity, what) = match old.get(index) {
                Some(before) if position(before, new).is_none() => continue,
                Some(_) => (Breaking, "added in the place of another"),
                None if direction == Direction::ToCaller => (Compatible, "added"),
                None if added.is_optional() => (Compatible, "added, and optional"),
                None => (Breaking, "added, and required"),
            };
            self.changes.add(severity, &place(added), what);
        }
        Ok(())
    }

    fn answers(&mut self, method: &str, old: &'a Method, new: &'a Method) -> Result {
        self.types(&format!("{method}: result"), old.result(), new.result(), Direction::ToCaller, false)?;
        let has_schemas = old.result().is_some() && new.result().is_some();
        for (part, old, new) in
            [("progress", old.progress(), new.progress()), ("error", old.error(), new.error())]
        {
            let place = format!("{method}: {part}");
            match (old, new) {
                (None, Some(_)) if has_schemas => self.changes.add(Compatible, &place, "added"),
                (Some(_), None) if has_schemas => {
                    self.changes.add(Warning, &place, "removed; callers no longer get it")
                }
                _ => self.types(&place, old, new, Direction::ToCaller, part == "error")?,
            }
        }
        Ok(())
    }

    fn types(
        &mut self,
        place: &str,
        old: Option<&'a Schema>,
        new: Option<&'a Schema>,
        direction: Direction,
        is_error: bool,
    ) -> Result {
        let Some((old, new)) = old.zip(new) else { return Ok(()) };
        let findings = types::compare(
            Type { schema: old.as_value(), definitions: &self.definitions.0 },
            Type { schema: new.as_value(), definitions: &self.definitions.1 },
            direction,
        );
        let findings =
            findings.map_err(|cause| Error::usage(format_args!("cannot compare {place}: {cause}")))?;
        let before = notation::of(old.as_value());
        let after = notation::of(new.as_value());
        if findings.is_empty() && before != after {
            let what = format!("changed from {before} to {after}");
            match untyped_name(old).or(untyped_name(new)) {
                Some(_) => self.changes.add(Warning, place, what + ", which cannot be compared"),
                None => self.changes.add(Compatible, place, what),
            }
        }
        for (path, finding) in findings {
            let (mut severity, mut what) = finding.classify(direction);
            // The call failed either way, and a caller that cannot decode the error still learns that.
            if is_error && matches!(finding, Finding::Refused { is_variant: true, .. }) {
                severity = Warning;
                what += ", which callers get as a plain Exception";
            }
            self.changes.add(severity, &format!("{place}{path}"), what);
        }
        Ok(())
    }
}
