//! What stands in for a service that has mistakes, so that the code that uses it adds no errors of its own.

use std::collections::HashSet;

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{FnArg, TraitItem, parse_quote};

use crate::attributes::is_ours;
use crate::model::Service;
use crate::types::is_unsized;

pub fn render(service: &Service<'_>, errors: syn::Error) -> TokenStream {
    // As an array's length or a body, an error silences every use of the item. The compiler prints identical
    // errors once, so repeating the first costs nothing.
    let poison = errors.clone().into_iter().next().map(syn::Error::into_compile_error);
    let errors = errors.into_compile_error();

    let mut item = service.item.clone();
    let mut declared = HashSet::new();
    item.attrs.retain(|attribute| !is_ours(attribute));
    item.items.retain_mut(|member| {
        let TraitItem::Fn(function) = member else {
            return matches!(member, TraitItem::Const(_) | TraitItem::Type(_));
        };
        function.attrs.retain(|attribute| !is_ours(attribute));
        for input in &mut function.sig.inputs {
            if let FnArg::Typed(input) = input {
                input.attrs.retain(|attribute| !is_ours(attribute));
                if is_unsized(&input.ty) {
                    *input.ty = parse_quote!([(); #poison]);
                }
            }
        }
        function.sig.constness = None;
        // With a body, an implementation may have the function or not. Taking `self` then needs a size.
        if function.sig.receiver().is_some() {
            function
                .sig
                .generics
                .make_where_clause()
                .predicates
                .push(parse_quote!(Self: ::core::marker::Sized));
        }
        function.default = Some(parse_quote!({ #poison }));
        function.semi_token = None;
        declared.insert(function.sig.ident.unraw())
    });

    let visibility = &item.vis;
    // A misspelt attribute may have been meant to declare an event.
    let may_have_events = service.members.iter().any(|m| m.unclear || m.item.sig.receiver().is_none());
    let emitter = (may_have_events || service.has_events()).then_some(&service.emitter);
    let companions = [&service.client, &service.server].into_iter().chain(emitter);
    quote! {
        #errors
        #[allow(warnings)]
        #item
        #(#[allow(warnings)] #visibility type #companions = [(); #poison];)*
    }
}
