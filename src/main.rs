//! The `statekeep` command.

mod cli;
mod commands;
mod connect;
mod host;
mod locate;
mod output;
mod preview;
mod render;

use std::io;
use std::process::ExitCode;

use statekeep_api::ClientError;

/// Unlike the C library's allocator, it gives a large state's memory back soon after the request.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// As Terraform's: 1 for an error or refusal, 2 for a failed verification.
const ERROR: u8 = 1;
const FINDINGS: u8 = 2;

fn main() -> ExitCode {
    let cli = match cli::Cli::from_arguments() {
        Ok(cli) => cli,
        Err(usage) => {
            let failed = usage.print().is_err() || usage.use_stderr();
            return ExitCode::from(if failed { ERROR } else { 0 });
        }
    };
    cli.execute().unwrap_or_else(|error| {
        report(&error);
        ExitCode::from(ERROR)
    })
}

fn report(error: &anyhow::Error) {
    // As under `| head`, where the reader has all it wants.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return;
    }
    let hint = match error.downcast_ref() {
        Some(ClientError::Unreachable { .. }) => {
            ". Check that it is running, and STATEKEEP_URL (http or https) and STATEKEEP_CA_FILE"
        }
        Some(ClientError::Foreign { .. }) => {
            ". Check STATEKEEP_URL and any proxy in front of the server"
        }
        _ => "",
    };
    output::note(format!("error: {error:#}{hint}"));
}
