//! The body of the function that describes the service.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::shared::{allowed_lints, call_of, docs, item_of, local, placed_over};
use crate::attributes::Source;
use crate::model::{Member, Service, is_deprecated};

pub fn render(service: &Service<'_>) -> TokenStream {
    let (krate, builder) = (&service.krate, local("__builder"));
    let module = quote!(#krate::contract::builder);
    let docs = docs(&service.item.attrs);
    let additions = service.members.iter().map(|member| {
        let (lints, common) = (allowed_lints(&member.item.attrs), common(service, &module, member));
        if member.is_event() {
            quote!(#lints #builder.event(#common);)
        } else {
            let behaviour = behaviour(service, &module, member);
            quote!(#lints #builder.method(#common, #behaviour);)
        }
    });
    quote! {
        use #module::{WithSchema as _, WithoutSchema as _};
        let mut #builder = #module::Builder::new(
            <Self as #krate::Client>::PATH,
            <Self as #krate::Client>::VERSION,
            &[#(#docs),*],
        );
        #(#additions)*
        #builder.finish()
    }
}

fn common(service: &Service<'_>, module: &TokenStream, member: &Member<'_>) -> TokenStream {
    let (name, attributes) = (&member.name.text, &member.item.attrs);
    let (docs, deprecated) = (docs(attributes), is_deprecated(attributes));
    let arguments = member.arguments_from(Source::Wire).map(|argument| {
        let (name, ty) = (&argument.name, &argument.item.ty);
        let (schema, rt) = (schema(module, ty), service.runtime());
        let accepts_nil = item_of(ty, quote!(#rt::Argument), "accepts_nil");
        quote!(#module::Argument { name: #name, schema: #schema, accepts_nil: #accepts_nil() })
    });
    quote! {
        #module::Member { name: #name, docs: &[#(#docs),*], deprecated: #deprecated, arguments: &[#(#arguments),*] }
    }
}

fn behaviour(service: &Service<'_>, module: &TokenStream, method: &Member<'_>) -> TokenStream {
    let (rt, semantics) = (service.runtime(), method.semantics(service));
    let (serial, deferred) = (method.options.serial.is_some(), method.options.deferred.is_some());
    let result = schema(module, method.returns(&rt, "Value"));
    let error = schema(module, method.returns(&rt, "Data"));
    let progress = match method.progress(&rt).map(|progress| schema(module, progress)) {
        Some(schema) => quote!(Some(#schema)),
        None => quote!(None),
    };
    quote! {
        #module::Behaviour {
            semantics: #semantics,
            serial: #serial,
            deferred: #deferred,
            result: #result,
            progress: ::core::option::Option::#progress,
            error: #error,
        }
    }
}

fn schema(module: &TokenStream, ty: impl ToTokens) -> TokenStream {
    let probe = placed_over(&ty, quote!(#module::probe::<#ty>));
    let probe = call_of(probe, quote!());
    quote!((&#probe).msgrpc_schema())
}
