use super::{CAN_READ, Diagnosis, held};
use crate::Result;
use crate::fault::Layer;
use crate::gcs::Gcs;

impl Diagnosis {
    pub(super) async fn examine_gcs(&mut self, gcs: &Gcs) -> Result<()> {
        let listing = gcs.request("/o", &[("maxResults", "1"), ("prefix", &gcs.key)], None).await?;
        self.identified(
            "Google accepts the credentials",
            Gcs::accept(listing, "storage.objects.list"),
        )?;
        let lock_name = format!("{}.tflock", gcs.key.trim_end_matches(".tfstate"));
        let state = gcs.download(&gcs.key).await?;
        let lock = gcs.download(&lock_name).await?;
        self.pass(Layer::Permission, CAN_READ);
        if let Some(lock) = lock {
            // Here force-unlock takes the object's generation, and not the id inside it.
            return Err(held(&lock.json(), Some(lock.header("x-goog-generation"))));
        }
        self.pass(Layer::Lock, "it is free");
        self.read_state(state.as_ref().map(|it| &it.body[..]))
    }
}
