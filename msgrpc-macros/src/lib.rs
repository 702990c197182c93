//! The `#[service]` attribute of `msgrpc`. Use it through that crate.

// A trait passes through one stage a file: `cfg` settles conditional compilation, `attributes` and `parse`
// build the `model`, `validate` and `types` refuse what cannot be served, and `render` writes the output.

mod attributes;
mod cfg;
mod errors;
mod model;
mod parse;
mod render;
mod types;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Item, ItemTrait};

use crate::attributes::ServiceOptions;
use crate::errors::Errors;

/// Turns a trait into a service: a server wrapper, a typed client, an event emitter and a contract.
#[proc_macro_attribute]
pub fn service(options: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let error = match syn::parse2(item.clone()) {
        Ok(Item::Trait(item)) => return expand(options.into(), &item).into(),
        Ok(_) => syn::Error::new(
            proc_macro2::Span::call_site(),
            "`#[msgrpc::service]` goes on a trait; declare the methods in one, and implement it without the \
             attribute",
        ),
        Err(error) => error,
    };
    let error = error.into_compile_error();
    quote!(#error #item).into()
}

fn expand(written_options: TokenStream, item: &ItemTrait) -> TokenStream {
    let mut errors = Errors::default();
    let options = ServiceOptions::parse(written_options.clone(), &mut errors);
    if let Some(branches) = cfg::branch(item, &options.krate, &written_options) {
        return branches;
    }
    let service = parse::service(item, options, &mut errors);
    validate::service(&service, &mut errors);
    match errors.finish() {
        Ok(()) => render::service(&service),
        Err(error) => render::stub(&service, error),
    }
}
