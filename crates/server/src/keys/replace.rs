//! Giving a state a new key. Content keys that are not wrapped again then open nothing.

use statekeep_seal::{Shelf, StateKey};

use super::content::{Filed, Place};
use crate::app::App;
use crate::error::Result;
use crate::plans;
use crate::states::State;
use crate::store::{Transaction, sql};

/// `state` must be locked.
pub async fn replace_state_key(app: &App, tx: &mut Transaction, state: &State) -> Result<()> {
    let new_key = StateKey::generate()?;
    let plans = plans::stored(tx, &state.path).await?.into_iter();
    let plans = plans.map(|plan| Place { state, shelf: Shelf::Plan, number: plan.number });
    for place in Place::all(tx, state).await?.into_iter().chain(plans) {
        let Some(filed) = place.find(tx).await? else { continue };
        match place.key(app, &filed).await {
            Ok(key) => {
                let wrapped_key = new_key.wrap_content_key(&key, place.slot())?;
                place.update(tx, Filed { wrapped_key, ..filed }).await?;
            }
            // It is lost already, and must not keep the old key alive.
            Err(error) if error.is_damage() => {}
            Err(error) => return Err(error),
        }
    }
    let wrapped = new_key.wrap_under(&app.keys.root, state.path.as_str()).await?;
    let update = sql("UPDATE states SET root_key_id = $1, wrapped_key = $2 WHERE path = $3");
    update.bind(wrapped.key_id).bind(wrapped.bytes).bind(&state.path).execute(tx).await.map(drop)
}
