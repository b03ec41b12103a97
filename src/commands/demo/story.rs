//! What has happened to the example estate, played through the API that any client uses.

use std::time::Duration;

use serde_json::{Value, json};
use statekeep_api::{
    AlertKind, AlertPage, Client, CreatedToken, ImportQuery, Plan, Role, RunCredential,
    SecretsPage, SourceVersion, Time,
};

use super::estate::{self, Estate};
use super::pipeline::{self, Backend, Issuer, TIMEOUT};
use super::plan;
use super::stack::Stack;

const DAY: Duration = Duration::from_secs(86_400);

struct Story<'a> {
    admin: Client,
    reviewer: Client,
    issuer: &'a Issuer,
    estate: Estate,
    jobs: u32,
}

async fn post(client: &Client, route: &str, body: Value) -> anyhow::Result<()> {
    Ok(client.post::<Value>(route, &body).await.map(drop)?)
}

async fn token(admin: &Client, name: &str, roles: &[Role], paths: &str) -> anyhow::Result<Client> {
    let grants = Value::from_iter(roles.iter().map(|role| json!({"role": role, "paths": paths})));
    let made: CreatedToken = admin
        .post(
            "tokens",
            &json!({"name": name, "grants": grants, "ttl_seconds": (30 * DAY).as_secs()}),
        )
        .await?;
    Ok(admin.with_token(&made.token)?)
}

impl Story<'_> {
    fn job(&mut self, environment: &str) -> anyhow::Result<Client> {
        self.jobs += 1;
        self.issuer.job(&self.admin, environment, self.jobs)
    }

    async fn import(&self) -> anyhow::Result<()> {
        for (stack, offset) in self.estate.0.iter().zip(3..) {
            for version in estate::history(stack) {
                let later = (stack.serial - version.serial) as u32;
                let query = ImportQuery {
                    path: stack.path.parse()?,
                    source: format!("s3://example-state/{}.tfstate", stack.path),
                    authored_at: Some(Time::now().minus(DAY * (offset + 11 * later))),
                    standing: if later == 0 {
                        SourceVersion::Current
                    } else {
                        SourceVersion::Historical
                    },
                    mark: None,
                    reason: None,
                    tags: None,
                    left_out: None,
                };
                self.admin.upload::<Value>("imports", &query, version.state()).await?;
            }
        }
        Ok(())
    }

    async fn plan(&mut self, before: &Stack, after: &Stack) -> anyhow::Result<Plan> {
        let planner = self.job("review")?;
        Backend { caller: &planner, path: &before.path }.read().await?;
        let file = plan::between(before, after, pipeline::commit(self.jobs))?;
        Ok(planner
            .upload("plans", &[("path", &*before.path), ("client", "opentofu")], file)
            .await?)
    }

    /// The plan leads to `planned`, and its apply writes `written`.
    async fn change(
        &mut self,
        before: &Stack,
        planned: &Stack,
        written: &Stack,
        comment: &str,
    ) -> anyhow::Result<()> {
        let Plan { id, path, sha256, client, client_version, .. } =
            self.plan(before, planned).await?;
        post(&self.reviewer, "plans/approve", json!({"id": id, "comment": comment})).await?;
        let request = json!({"id": id, "path": path, "sha256": sha256, "client": client, "client_version": client_version});
        let credential: RunCredential = self.job("production")?.post("runs", &request).await?;
        let run = self.admin.with_token(&credential.token)?;
        Backend { caller: &run, path: &before.path }.apply(written).await?;
        post(&run, "runs/finish", json!({"exit_code": 0})).await
    }

    /// Its password is rotated, which retires the old one. Then a risky plan waits.
    async fn database(&mut self) -> anyhow::Result<()> {
        let before = self.estate.stack("prod/database")?.clone();
        let contractor =
            token(&self.admin, "example-contractor", &[Role::Read], "prod/database").await?;
        Backend { caller: &contractor, path: &before.path }.read().await?;
        post(&self.admin, "tokens/revoke", json!({"name": "example-contractor"})).await?;
        let rotated = before.next().set("aws_db_instance.orders", "password", estate::password()?);
        self.change(&before, &rotated, &rotated, "The contractor had the old password").await?;

        let ingress = json!([{"from_port": 5432, "to_port": 5432, "protocol": "tcp", "cidr_blocks": ["0.0.0.0/0"]}]);
        let replica =
            json!({"id": "", "replicate_source_db": "orders", "instance_class": "db.r7g.large"});
        let wanted = rotated
            .next()
            .set("aws_security_group.database", "ingress", ingress)
            .set("aws_db_instance.orders", "instance_class", "db.r7g.xlarge".into())
            .set("aws_db_instance.orders", "password", estate::password()?)
            .set("aws_db_parameter_group.orders", "name", "orders-tuned".into())
            .remove("aws_cloudwatch_metric_alarm.storage")
            .add("aws_db_instance.reporting", replica);
        self.plan(&rotated, &wanted).await.map(drop)
    }

    /// Its apply also makes a user that the plan did not have.
    async fn violation(&mut self) -> anyhow::Result<()> {
        let before = self.estate.stack("prod/cluster")?.clone();
        let planned = before.next().set("aws_eks_node_group.general", "max_size", 12.into());
        let written =
            planned.clone().add("aws_iam_user.debug", json!({"id": "debug", "name": "debug"}));
        self.change(&before, &planned, &written, "More nodes for the sale").await
    }

    async fn staging(&mut self) -> anyhow::Result<()> {
        let checkout =
            self.estate.stack("staging/apps/checkout")?.next().remove("aws_iam_access_key.mailer");
        let job = self.job("staging")?;
        let backend = Backend { caller: &job, path: &checkout.path };
        backend.apply(&checkout).await?;
        backend
            .write_too_late(
                &checkout.next().add("aws_sqs_queue.refunds", json!({"id": "staging-refunds"})),
            )
            .await?;
        Backend { caller: &self.job("staging")?, path: "staging/cluster" }.lock().await
    }

    /// Leaves open only the alerts that belong to the story.
    async fn settle(&self) -> anyhow::Result<()> {
        self.admin.list::<SecretsPage>("secrets", &(), None).await?;
        for alert in self.admin.list::<AlertPage>("alerts", &(), None).await? {
            if !matches!(
                alert.kind,
                AlertKind::Violation
                    | AlertKind::Quarantine
                    | AlertKind::Drift
                    | AlertKind::LockHeld
            ) {
                post(
                    &self.admin,
                    "alerts/ack",
                    json!({"id": alert.id, "comment": "Part of setting the example up"}),
                )
                .await?;
            }
        }
        post(&self.admin, "backups", json!({})).await?;
        post(&self.admin, "backups/verify", json!({})).await
    }
}

/// Returns the visitor's token.
pub async fn play(url: &str, admin_token: &str, issuer: &Issuer) -> anyhow::Result<String> {
    let admin = Client::new(url, None, TIMEOUT)?.with_token(admin_token)?;
    let reviewer = token(&admin, "example-reviewer", &[Role::Approve], "prod/**").await?;
    let visitor =
        token(&admin, "visitor", &[Role::Read, Role::Approve, Role::Operate, Role::Admin], "**")
            .await?;
    let mut story = Story { admin, reviewer, issuer, estate: Estate::new()?, jobs: 4100 };
    story.import().await?;
    story.staging().await?;
    let drift =
        json!({"path": "prod/apps/search", "result": "changes", "outside": 2, "unapplied": 0});
    post(&story.job("review")?, "drift", drift).await?;
    story.violation().await?;
    story.database().await?;
    story.settle().await?;
    Ok(visitor.token().into())
}
