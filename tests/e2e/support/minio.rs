//! MinIO on loopback.

use std::path::Path;

use super::{Running, free_address, isolated, tool};

/// Returns the variables that lead to it too.
pub fn minio(folder: &Path) -> (Running, Vec<(&'static str, String)>) {
    let address = free_address();
    let secret = statekeep_seal::random_hex::<16>().unwrap();
    let mut command = isolated(tool("minio/bin/minio"));
    command
        .args(["server", "--address", &address.to_string()])
        .arg(folder.join("data"))
        .env("HOME", folder);
    let settings = [
        ("MINIO_ROOT_USER", "tester"),
        ("MINIO_ROOT_PASSWORD", &secret),
        ("MINIO_UPDATE", "off"),
        ("MINIO_BROWSER", "off"),
        ("MINIO_REGION", "eu-west-3"),
    ];
    let mut process = Running::start(command.envs(settings));
    process.wait_until_it_says("API: http");
    let variables = [
        ("AWS_ENDPOINT_URL", &*format!("http://{address}")),
        ("AWS_ACCESS_KEY_ID", "tester"),
        ("AWS_SECRET_ACCESS_KEY", &secret),
        ("AWS_REGION", "eu-west-3"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    (process, variables.map(|(name, value)| (name, value.into())).into())
}
