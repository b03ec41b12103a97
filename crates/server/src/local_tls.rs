//! A certificate for a trial on one machine. It is no authority, so trusting it vouches for
//! nothing but this server.

use std::time::Duration;

use anyhow::Context;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair, date_time_ymd};

use crate::config::{Config, Tls};
use crate::folder;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// Uses the one in the data folder, and makes it if it is missing or a year old.
pub fn use_local_certificate(config: &mut Config) -> anyhow::Result<()> {
    let tls = Tls {
        certificate: config.data.join("localhost.crt"),
        private_key: config.data.join("localhost.key"),
    };
    let age = tls
        .certificate
        .metadata()
        .and_then(|file| file.modified())
        .map(|time| time.elapsed().unwrap_or_default());
    if !age.is_ok_and(|age| age < YEAR) || !tls.private_key.exists() {
        folder::create(&config.data)?;
        let mut params =
            CertificateParams::new(["localhost", "127.0.0.1", "::1"].map(String::from))?;
        params.distinguished_name.push(DnType::CommonName, "statekeep on localhost");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let since_1970 = std::time::UNIX_EPOCH.elapsed().context("the clock is before 1970")?;
        params.not_before = date_time_ymd(1970, 1, 1) + since_1970 - Duration::from_secs(3600);
        params.not_after = params.not_before + 2 * YEAR;
        let key = KeyPair::generate()?;
        folder::save(&tls.private_key, key.serialize_pem().trim_end())?;
        folder::save(&tls.certificate, params.self_signed(&key)?.pem().trim_end())?;
    }
    config.tls = Some(tls);
    Ok(())
}
