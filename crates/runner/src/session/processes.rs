//! What Linux's `/proc` tells about processes. Elsewhere it tells nothing.

use std::fs;

use nix::unistd::{Pid, getpgid};

fn is_client(process: Pid) -> bool {
    let program = fs::read_link(format!("/proc/{process}/exe")).unwrap_or_default();
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    (name.starts_with("terraform") || name.starts_with("tofu")) && !name.contains("-provi")
}

/// The Terraform and OpenTofu processes in the group of a wrapper, such as a script or `make`.
pub fn clients_under(wrapper: Pid) -> Vec<Pid> {
    if is_client(wrapper) {
        return Vec::new();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    processes
        .filter(|process| getpgid(Some(*process)) == Ok(wrapper) && is_client(*process))
        .collect()
}
