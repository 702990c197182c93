//! The programs are in `examples/`. This library only makes doctests of the Rust snippets in the manual.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    bridge: "docs/bridge.md",
    brokers: "docs/brokers.md",
    cli: "docs/cli.md",
    clients: "docs/clients.md",
    console: "docs/console.md",
    contracts: "docs/contracts.md",
    deployment: "docs/deployment.md",
    events_and_tickets: "docs/events-and-tickets.md",
    fleets: "docs/fleets.md",
    getting_started: "docs/getting-started.md",
    guarantees: "docs/guarantees.md",
    interop: "docs/interop.md",
    jobs: "docs/jobs.md",
    limits: "docs/limits.md",
    microcontrollers: "docs/microcontrollers.md",
    mqtt: "docs/mqtt.md",
    observability: "docs/observability.md",
    python: "docs/python.md",
    security: "docs/security.md",
    services: "docs/services.md",
    stores: "docs/stores.md",
    streams: "docs/streams.md",
    testing: "docs/testing.md",
    tls: "docs/tls.md",
    transports: "docs/transports.md",
    troubleshooting: "docs/troubleshooting.md",
    values: "docs/values.md",
}
