//! `demo`: a throwaway server with an example estate.

mod estate;
mod pipeline;
mod plan;
mod stack;
mod story;

use anyhow::Context;
use clap::Args;
use statekeep_api::pages;
use statekeep_server::config::Config;
use statekeep_server::{ADMIN_TOKEN_FILE, Server};

use self::pipeline::Issuer;
use crate::output::Output;

const POLICY: &str = include_str!("statekeep.hcl");

/// Start a throwaway server with example data, and print a link to its console
#[derive(Args)]
#[command(after_help = "Example:
  statekeep demo

It needs no Terraform, cloud or network, and leaves nothing behind.")]
pub struct Demo {
    /// Loopback address to listen on [default: a free port]
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", hide_default_value = true)]
    listen: String,
}

impl Demo {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let stop = super::serve::stop_signal()?;
        let folder = tempfile::Builder::new()
            .prefix("statekeep-demo-")
            .tempdir()
            .context("cannot make a temporary folder; check TMPDIR")?;
        let issuer = Issuer::new()?;
        let file = folder.path().join("statekeep.hcl");
        std::fs::write(folder.path().join("keys.json"), issuer.keys()?)?;
        std::fs::write(&file, POLICY)?;
        std::fs::create_dir(folder.path().join("backups"))?;
        // No variable is read: one could name a real database.
        let mut config = Config::new(folder.path().join("data"));
        config.read_file(&file)?;
        (config.listen, config.is_example) = (self.listen, true);

        let server = Server::start(&config).await?;
        let url = server.url().to_owned();
        let admin = std::fs::read_to_string(config.data.join(ADMIN_TOKEN_FILE))?;
        let mut outcome = Ok(());
        let show = async {
            let token =
                story::play(&url, admin.trim(), &issuer).await.context("cannot fill the demo")?;
            let link = format!("{url}{}{token}", pages::EXAMPLE_SIGN_IN);
            output.result(&serde_json::json!({ "url": url, "token": token, "sign_in": link }), || {
                format!(
                    "The demo is running, with made-up example data. Open this link:\n\n  {link}\n\n\
                     A plan for prod/database waits for you there. For the command line, in another terminal:\n\n  \
                     export STATEKEEP_URL={url} STATEKEEP_TOKEN={token}\n  statekeep review\n  statekeep secrets list prod/database\n\n\
                     Ctrl-C stops it, and deletes its data."
                )
            })?;
            std::future::pending().await
        };
        let until_stopped = async {
            tokio::select! {
                () = stop => {}
                failed = show => outcome = failed,
            }
        };
        server.run(until_stopped).await;
        outcome
    }
}
