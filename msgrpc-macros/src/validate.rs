//! Refuses what cannot be served. Each mistake gets one error, on the user's tokens, saying what to write.

use std::collections::HashSet;

use syn::ext::IdentExt;
use syn::{Error, Generics, ReceiverKind, Safety, Signature, TraitItem, Type};

use crate::attributes::{Source, is_ours};
use crate::errors::Errors;
use crate::model::{Member, Service};
use crate::types::{bare, check_owned, is_future, is_named};

const RESERVED_PATH: &str = "msgrpc";
const RESERVED_METHODS: [&str; 3] = ["on", "off", "removeListener"];

pub fn service(service: &Service<'_>, errors: &mut Errors) {
    the_trait(service, errors);
    names(service, errors);
    // Every use of an associated type would be the same mistake again.
    if service.item.items.iter().any(|item| matches!(item, TraitItem::Type(_))) {
        return;
    }
    for member in service.members.iter().filter(|member| !member.unclear) {
        // A wrong form usually explains whatever else is odd about the member.
        let form = if member.is_event() { event_form(member) } else { method_form(member) };
        if errors.check(plain_signature(&member.item.sig).and(form)).is_some() {
            arguments(member, errors);
            errors.check(member.output().map_or(Ok(()), check_owned));
        }
    }
}

fn the_trait(service: &Service<'_>, errors: &mut Errors) {
    let item = service.item;
    errors.check(not_generic(&item.generics, "a service"));
    if let Some(unsafety) = item.unsafety {
        errors.at(unsafety, "a service cannot be an unsafe trait; remove `unsafe`");
    }
    for attribute in item.attrs.iter().filter(|attribute| is_ours(attribute)) {
        errors.at(attribute, "this attribute does not go on the trait; its options go in `service(...)`");
    }
    for member in &item.items {
        match member {
            TraitItem::Fn(_) | TraitItem::Const(_) => {}
            TraitItem::Type(member) => {
                errors.at(&member.ident, "callers cannot know an associated type; write a concrete type");
            }
            TraitItem::Macro(member) => errors.at(
                &member.mac.path,
                "a macro hides its methods from `service`; write them out, or have the macro write the \
                 whole trait",
            ),
            other => errors.at(other, "expected a method, such as `async fn read(&self) -> Result<u8>;`"),
        }
    }
}

fn names(service: &Service<'_>, errors: &mut Errors) {
    let mut refuse = |span, message: String| errors.check::<()>(Err(Error::new(span, message)));
    if service.path.text == RESERVED_PATH || service.path.text.is_empty() {
        let problem = format!("the path `{}` is reserved", service.path.text);
        refuse(service.path.span, format!("{problem}; choose another with `service(name = \"...\")`"));
    }
    let (mut idents, mut wire_names) = (HashSet::new(), HashSet::new());
    for member in service.members.iter().filter(|member| !member.unclear) {
        let (ident, name) = (member.ident(), member.name.text.as_str());
        if !idents.insert(ident.unraw()) {
            refuse(ident.span(), format!("`{ident}` is declared twice; rename one"));
            continue;
        }
        let problem = if name.is_empty() {
            format!("`{ident}` has no camelCase form")
        } else if !member.is_event() && RESERVED_METHODS.contains(&name) {
            format!("the wire name `{name}` is reserved for event subscriptions")
        } else if !wire_names.insert(name) {
            format!("the wire name `{name}` is already taken in this service")
        } else {
            continue;
        };
        refuse(member.name.span, format!("{problem}; choose another with `#[rpc(name = \"...\")]`"));
    }
}

fn not_generic(generics: &Generics, what: &str) -> syn::Result<()> {
    if !generics.params.is_empty() {
        let message = format!("{what} cannot be generic; write concrete, owned types");
        return Err(Error::new_spanned(generics, message));
    }
    Ok(())
}

fn plain_signature(signature: &Signature) -> syn::Result<()> {
    if let Safety::Unsafe(unsafety) = signature.safety {
        return Err(Error::new_spanned(unsafety, "a remote caller cannot uphold `unsafe`; remove it"));
    }
    if let Some(constness) = signature.constness {
        return Err(Error::new_spanned(constness, "a method or event cannot be `const`; remove it"));
    }
    if let Some(abi) = &signature.abi {
        return Err(Error::new_spanned(abi, "a method or event cannot be `extern`; remove it"));
    }
    not_generic(&signature.generics, "a method or event")
}

fn method_form(method: &Member<'_>) -> syn::Result<()> {
    let (signature, ident) = (&method.item.sig, method.ident());
    if signature.asyncness.is_none() {
        let advice = match signature.receiver() {
            Some(_) if method.output().is_some_and(is_future) => {
                let message =
                    format!("write `async fn {ident}(&self, ...) -> Result<...>`; its future is made `Send`");
                return Err(Error::new_spanned(method.output(), message));
            }
            Some(_) => "give it a body and no `#[rpc]` if it is not for callers",
            None => "mark it `#[rpc(event)]` if it is an event",
        };
        let message = format!("a method must be async; write `async fn {ident}(&self, ...)`, or {advice}");
        return Err(Error::new_spanned(signature.fn_token, message));
    }
    let Some(receiver) = signature.receiver() else {
        return Err(Error::new_spanned(ident, "a method needs `&self` as its first argument"));
    };
    let shared = match &receiver.kind {
        ReceiverKind::Reference(_, lifetime, mutability) => {
            mutability.is_none() && lifetime.as_ref().is_none_or(|lifetime| lifetime.ident == "_")
        }
        ReceiverKind::Typed(_, ty) => {
            matches!(bare(ty), Type::Reference(ty) if ty.mutability.is_none() && is_named(&ty.elem, "Self"))
        }
        _ => false,
    };
    if !shared {
        let message =
            "calls share the service; write `&self`, and keep what changes in a `Mutex` or an atomic";
        return Err(Error::new_spanned(receiver, message));
    }
    if method.output().is_none() {
        return Err(Error::new_spanned(ident, "a method returns a `Result`; add `-> msgrpc::Result<()>`"));
    }
    if let (Some(_), Some(idempotent)) = (&method.options.query, &method.options.idempotent) {
        let message =
            "a method is a `query` or an `idempotent` command; keep `query` only if it changes nothing";
        return Err(Error::new_spanned(idempotent, message));
    }
    Ok(())
}

fn event_form(event: &Member<'_>) -> syn::Result<()> {
    let (signature, options) = (&event.item.sig, &event.options);
    let method_keys = [&options.query, &options.idempotent, &options.serial, &options.deferred];
    if let Some(key) = method_keys.into_iter().flatten().next() {
        return Err(Error::new_spanned(key, "this key is for methods; an event takes only `name`"));
    }
    let refuse = |tokens: &dyn quote::ToTokens, problem: &str| {
        let message = format!("an event {problem}; write `fn {}(name: Type, ...);`", event.ident());
        Err(Error::new_spanned(tokens, message))
    };
    if let Some(asyncness) = &signature.asyncness {
        refuse(asyncness, "is not async")
    } else if let Some(receiver) = signature.receiver() {
        refuse(receiver, "takes no `self`")
    } else if let Some(output) = event.output() {
        refuse(output, "returns nothing")
    } else if let Some(body) = &event.item.default {
        refuse(body, "has no body")
    } else {
        Ok(())
    }
}

fn arguments(member: &Member<'_>, errors: &mut Errors) {
    let mut seen = Vec::new();
    for argument in &member.arguments {
        let (item, ty) = (argument.item, &*argument.item.ty);
        let is_shared_reference = matches!(bare(ty), Type::Reference(ty) if ty.mutability.is_none());
        match argument.source {
            Source::Wire => _ = errors.check(check_owned(ty)),
            _ if member.is_event() => errors.at(item, "an event has no context or progress; remove this"),
            source if seen.contains(&source) => {
                errors.at(item, "a method takes only one of these; remove it")
            }
            Source::Context if !is_shared_reference => {
                errors.at(ty, "the context is borrowed; write `&msgrpc::Context`");
            }
            Source::Context => {}
            Source::Progress if member.options.deferred.is_none() => {
                errors.at(item, "only a deferred method reports progress; add `#[rpc(deferred)]` to it");
            }
            Source::Progress if matches!(bare(ty), Type::Reference(_)) => {
                errors.at(ty, "the method owns its progress handle; write `msgrpc::Progress<T>`");
            }
            Source::Progress => _ = errors.check(check_owned(ty)),
        }
        seen.push(argument.source);
    }
}
