//! What the command line sends to a loopback trial in place of the admin token.
//!
//! Any program can listen on the port while the server is away. This token is known only to the
//! process that made it, so whoever catches it then has nothing.

use statekeep_api::TOKEN_PREFIX;
use statekeep_error::Result;
use statekeep_seal::{random_hex, sha256_hex};

use crate::app::{App, LocalToken};
use crate::folder;
use crate::folder::{ADMIN_TOKEN_FILE, LOCAL_TOKEN_FILE};

/// Does nothing once `admin.token` has been removed.
pub fn publish(app: &App, url: &str) -> Result<()> {
    let Ok(admin) = std::fs::read_to_string(app.data.join(ADMIN_TOKEN_FILE)) else {
        return Ok(());
    };
    let token = format!("{TOKEN_PREFIX}{}", random_hex::<32>()?);
    app.local_token.get_or_init(|| LocalToken {
        hash: sha256_hex(token.as_bytes()),
        admin_hash: sha256_hex(admin.trim().as_bytes()),
    });
    folder::save(&app.data.join(LOCAL_TOKEN_FILE), &format!("{url} {token}"))
}

pub fn withdraw(app: &App) {
    // A file that stays is harmless.
    let _ = std::fs::remove_file(app.data.join(LOCAL_TOKEN_FILE));
}

/// The hash under which the database knows the secret that has this one.
pub fn resolve<'a>(app: &'a App, hash: &'a str) -> &'a str {
    let local = app.local_token.get().filter(|local| local.hash == hash);
    local.map_or(hash, |local| &local.admin_hash)
}
