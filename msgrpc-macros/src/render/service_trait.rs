//! The user's trait, less its events, with futures that are `Send`.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Block, FnArg, TraitItem, TraitItemFn, parse_quote};

use super::shared::local;
use crate::attributes::is_ours;
use crate::model::{Member, Service, is_helper};

pub fn render(service: &Service<'_>) -> TokenStream {
    let mut item = service.item.clone();
    // Otherwise a type that is not found gets a second error, which advises making the trait generic.
    item.ident.set_span(Span::call_site().located_at(item.ident.span()));
    item.colon_token.get_or_insert_default();
    item.attrs.push(parse_quote!(#[allow(clippy::trait_duplication_in_bounds)]));
    item.supertraits.push(parse_quote!(::core::marker::Send));
    item.supertraits.push(parse_quote!(::core::marker::Sync));
    item.supertraits.push(parse_quote!('static));
    item.items.retain(|member| !matches!(member, TraitItem::Fn(function) if !is_helper(function)));
    item.items.extend(service.methods().map(method).map(TraitItem::Fn));
    quote!(#item)
}

fn method(method: &Member<'_>) -> TraitItemFn {
    let mut item = method.item.clone();
    let output = method.output();
    item.attrs.retain(|attribute| !is_ours(attribute));
    item.sig.asyncness = None;
    item.sig.output = parse_quote!(-> impl ::core::future::Future<Output = #output> + ::core::marker::Send);

    // A declaration takes no patterns, and a default body binds them inside its future. The tuple moves
    // the value there even if the pattern is `_`.
    let mut bindings = TokenStream::new();
    let inputs = item.sig.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(input) => Some(input),
        FnArg::Receiver(_) => None,
    });
    for (input, argument) in inputs.zip(&method.arguments) {
        let (ident, pattern) = (&argument.ident, &argument.item.pat);
        input.attrs.retain(|attribute| !is_ours(attribute));
        *input.pat = parse_quote!(#ident);
        if item.default.is_some() {
            let attributes = std::mem::take(&mut input.attrs);
            bindings.extend(quote!(#(#attributes)* let (#pattern,) = (#ident,);));
        }
    }
    if let Some(body) = &mut item.default {
        item.attrs.push(parse_quote!(#[allow(clippy::manual_async_fn)]));
        let (statements, never) = (&body.stmts, local("never"));
        let future: Block = parse_quote!({
            async move {
                // Fixes the block's type before the body, so that `?` and coercions work as in an `async fn`.
                if let ::core::option::Option::Some(#never) = ::core::option::Option::None::<#output> {
                    return #never;
                }
                #bindings
                #(#statements)*
            }
        });
        body.stmts = future.stmts;
    }
    item
}
