//! The endpoints of a bridge, of a tap and of a diagnosis.

use super::{Endpoint, Settings, transport_at};
use crate::bridge::{Bridge, BridgeBuilder, BridgeEndpoint};
use crate::mqtt::broker::Broker;
use crate::mqtt::terms::BrokerTerms;
use crate::tap::{Tap, TapBuilder};
use crate::{SetupError, Tls};

impl Tap {
    /// A tap on the broker at `endpoint`. With `?protocol=4` it reads the MQTT 3.1.1 layout.
    pub fn builder(endpoint: impl Into<Endpoint>) -> TapBuilder {
        TapBuilder { broker: endpoint.into().into_broker(), prefix: None, verifier: None }
    }
}

impl Endpoint {
    #[doc(hidden)]
    pub async fn broker_terms(self) -> Result<BrokerTerms, SetupError> {
        self.into_broker()?.terms().await
    }

    fn into_broker(self) -> Result<Broker, SetupError> {
        let (address, settings) = self.into_parts()?;
        Broker::new(address, settings.map(|all| all.mqtt))
    }
}

impl Bridge {
    /// Starts to describe a bridge to `broker`. Every device connects to it with these settings.
    pub fn builder(broker: impl Into<Endpoint>) -> BridgeBuilder {
        BridgeBuilder::new(for_bridge(broker.into()))
    }
}

impl BridgeBuilder {
    /// Waits for devices at an `onp`, `onps`, `onp+serial`, `npc` or `npcs` URL. Give as many as you need.
    pub fn listen(mut self, endpoint: impl Into<Endpoint>) -> Self {
        self.listeners.push(for_bridge(endpoint.into()));
        self
    }
}

fn for_bridge(endpoint: Endpoint) -> Result<BridgeEndpoint, SetupError> {
    let (address, settings) = endpoint.into_parts()?;
    Ok(BridgeEndpoint {
        address: address.clone(),
        has_mutual_tls: settings.tls.as_ref().is_some_and(Tls::is_mutual),
        retry_for: settings.retry_for,
        transport: Box::new(move |side, retry_for| {
            transport_at(address.clone(), side, Settings { retry_for, ..settings.clone() })
        }),
    })
}
