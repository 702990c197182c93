//! The wrapper that exposes an implementation of the trait.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::shared::{allowed_lints, call_of, item_of, local};
use crate::attributes::Source;
use crate::model::{Member, Service};

pub fn render(service: &Service<'_>) -> TokenStream {
    let Service { krate, client, server, emitter, .. } = service;
    let (rt, lints, name) = (service.runtime(), service.lints(), &service.item.ident);
    let doc = format!("Serves an implementation of `{name}`. Pass it to the peer builder's `expose`.");
    let declaration = service.wrapper(server, &doc, &quote!(#rt::Instance));
    let (implementation, instance, events) = (local("service"), local("__instance"), local("events"));
    let handlers = service.methods().map(|method| handler(service, method));
    let attach_events = service.has_events().then(|| {
        quote! {
            /// Sends what `events` emits to this instance's subscribers.
            #[must_use]
            pub fn events(self, #events: #emitter) -> Self {
                Self(self.0.events(#events.0))
            }
        }
    });
    quote! {
        #declaration

        #lints
        impl #server {
            /// Wraps an implementation.
            pub fn new(#implementation: impl #name) -> Self {
                Self::from_arc(::std::sync::Arc::new(#implementation))
            }

            /// Wraps an implementation that the rest of the program also uses.
            pub fn from_arc(#implementation: ::std::sync::Arc<impl #name>) -> Self {
                let mut #instance = #rt::Instance::new::<#client>();
                #(#handlers)*
                Self(#instance)
            }

            #attach_events
        }

        #lints
        impl #krate::Server for #server {
            fn into_instance(self) -> #rt::Instance {
                self.0
            }
        }

        #lints
        impl ::core::fmt::Debug for #server {
            fn fmt(&self, __formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                __formatter.debug_struct(::core::stringify!(#server)).finish_non_exhaustive()
            }
        }
    }
}

fn handler(service: &Service<'_>, method: &Member<'_>) -> TokenStream {
    let (krate, rt, name, ident) = (&service.krate, service.runtime(), &service.item.ident, method.ident());
    let (implementation, instance) = (local("service"), local("__instance"));
    let (arguments, context) = (local("__arguments"), local("__context"));
    let (descriptor, lints) = (method.descriptor(service), allowed_lints(&method.item.attrs));
    let (decode, values) = method.decode(&rt, &arguments);
    let serve = method.returns(&rt, "serve");
    let from_context = |ty, role| call_of(item_of(ty, role, "of"), quote!(&#context));
    let mut values = values.iter();
    let passed: Vec<_> = (method.arguments.iter())
        .map(|argument| match argument.source {
            Source::Context => from_context(&argument.item.ty, quote!(#rt::ContextArgument<'_>)),
            Source::Progress => from_context(&argument.item.ty, quote!(#rt::ProgressArgument)),
            Source::Wire => values.next().to_token_stream(),
        })
        .collect();
    // The runtime makes the future on arrival, and polls it only once every guard has passed. So the user's
    // function is called inside it: one that is not an `async fn` may act before it returns.
    quote! {
        #lints
        {
            let #implementation = ::core::clone::Clone::clone(&#implementation);
            #serve(&mut #instance, #descriptor, move |#arguments: &mut #rt::Arguments<'_>, #context: #krate::Context| {
                #decode
                let #implementation = ::core::clone::Clone::clone(&#implementation);
                ::core::result::Result::Ok(async move { #name::#ident(&*#implementation, #(#passed),*).await })
            });
        }
    }
}
