use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{CAN_READ, Diagnosis, held};
use crate::Result;
use crate::azure::Azure;
use crate::fault::Layer;

impl Diagnosis {
    pub(super) async fn examine_azure(&mut self, azure: &Azure) -> Result<()> {
        let (_, how) = azure.signer().await?;
        let listing = azure
            .request("", &[("restype", "container"), ("comp", "list"), ("maxresults", "1")], None)
            .await?;
        self.identified(how, Azure::accept(listing))?;
        if azure.key.is_empty() || azure.key.ends_with('/') {
            self.pass(Layer::Permission, "it may list");
            return self.skip_the_state();
        }
        let reply = azure.request(&azure.key, &[], None).await?;
        let state = (reply.status != 404).then(|| Azure::accept(reply)).transpose()?;
        self.pass(Layer::Permission, CAN_READ);

        // The lease is the lock. Its record is written apart, and may be missing or left over.
        if let Some(leased) = state.as_ref().filter(|it| it.header("x-ms-lease-status") == "locked")
        {
            let record = BASE64_STANDARD.decode(leased.header("x-ms-meta-terraformlockid")).ok();
            let record = record.and_then(|json| serde_json::from_slice::<Value>(&json).ok());
            let bare = "the blob has a lease with no metadata, so nobody is named and force-unlock cannot work";
            return Err(record.map_or(
                Layer::Lock.fault(bare, "Once no run is alive, use `az storage blob lease break`"),
                |it| held(&it, None),
            ));
        }
        self.pass(Layer::Lock, "the blob has no lease");
        self.read_state(state.as_ref().map(|it| &it.body[..]))
    }
}
