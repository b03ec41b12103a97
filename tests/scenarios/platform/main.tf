# A data and CI platform. Every literal is fake; the rest is generated at apply time.

variable "warehouse_loader_password" {
  default   = "fakeL0ader-Harbour77"
  sensitive = true
}

variable "warehouse_account" {
  default   = "kq48213.eu-west-3"
  sensitive = true
}

variable "oncall_email" {
  default   = "data-oncall@corp.example"
  sensitive = true
}

locals {
  erp_password       = "fakeErp#Ledger19"
  crm_password       = "fakeCrmReplica42"
  nexus_password     = "fake-n3xus-Wd83kPq"
  sonar_token        = "fake7c1e94b06ad35f82e7b41c9d0a6f53e8"
  npm_token          = "fakeYt5Rb9KcX2mVq7LsE4hN8wDz"
  kafka_password     = "fakeKf9xT2vBq6Lm"
  harbor_password    = "fakeRb7Gq2Xn5Tz8Wc"
  hook_path          = "fakeJ8sN3vQ6yB1mH5tK9wR2xC7p"
  lineage_key        = "fakeP4zD8gU2nA6jS0eV3bM7"
  catalog_secret     = "fake~Hs6.Qe1uZ9rT_c4Nw8Ly"
  runner_token       = "fake-Vx3Mh8Cp1Zr6Jd4Bs9Ft"
  proxy_password     = "fakeSquid2023"
  reporting_password = "fakeRep0rts!Q3"
  blob_signature     = "fakeq8Zr2Lw5Yb7Nc1Xv4Td9Hk3Mg6Ps0Ja%2BuE%3D"
  coverage_token     = "fake5d02-8b7e-41c3-9a6f-e2c47b10d985"
  sftp_password      = "fake-otter-maple-drum"

  image  = "harbor.corp.example/data/airflow@sha256:${sha256("airflow-2.9.3")}"
  commit = sha1("platform release 41")
}

data "aws_partition" "current" {}

# ---- generated values

resource "random_password" "metadb" {
  length           = 28
  override_special = "@/:+"
  min_special      = 3
}

resource "random_password" "grafana" {
  length  = 22
  special = false
}

resource "random_string" "hook_hmac" {
  length  = 40
  special = false
}

resource "random_bytes" "fernet" { length = 32 }
resource "random_id" "lake" { byte_length = 6 }
resource "random_uuid" "kafka_cluster" {}

resource "random_string" "cache_namespace" {
  length  = 20
  special = false
}

resource "tls_private_key" "deploy" { algorithm = "ED25519" }

data "tls_public_key" "deploy" {
  private_key_openssh = tls_private_key.deploy.private_key_openssh
}

resource "aws_key_pair" "runners" {
  key_name   = "ci-runners"
  public_key = tls_private_key.deploy.public_key_openssh
}

# ---- identity and stores

resource "aws_iam_role" "platform" {
  name = "data-platform"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = ["glue.amazonaws.com", "codebuild.amazonaws.com", "ecs-tasks.amazonaws.com"] }
    }]
  })
  tags = { SecretRotation = "quarterly", TokenOwner = "data-engineering", Commit = local.commit }
}

resource "aws_iam_role_policy" "secrets" {
  name = "read-secrets"
  role = aws_iam_role.platform.id
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = ["secretsmanager:GetSecretValue"], Resource = aws_secretsmanager_secret.warehouse.arn }]
  })
}

resource "aws_secretsmanager_secret" "warehouse" {
  name        = "platform/warehouse/loader-password"
  description = "Password: rotated by the data team every 90 days"
}

resource "aws_secretsmanager_secret_version" "warehouse" {
  secret_id     = aws_secretsmanager_secret.warehouse.id
  secret_string = jsonencode({ account = var.warehouse_account, user = "LOADER", password = var.warehouse_loader_password })
}

resource "aws_ssm_parameter" "docker_config" {
  name  = "/ci/docker/config"
  type  = "String"
  value = jsonencode({ auths = { "harbor.corp.example" = { auth = base64encode("robot-ci:${local.harbor_password}") } } })
}

resource "aws_ssm_parameter" "plain" {
  for_each = {
    "release-commit"       = local.commit
    "warehouse-secret-arn" = aws_secretsmanager_secret.warehouse.arn
    "token-endpoint"       = "https://sso.corp.example/oauth2/token"
    "deploy-public-key"    = tls_private_key.deploy.public_key_openssh
  }
  name  = "/platform/${each.key}"
  type  = "String"
  value = each.value
}

resource "aws_cloudwatch_log_group" "vendor_drop" {
  name = "/platform/vendor-drop"
  tags = { Team = "ingest", sftp_user = "acme_drop", sftp_pass = local.sftp_password }
}

resource "aws_cloudwatch_log_group" "audit" {
  name = "/platform/credential-audit"
  tags = { PasswordPolicy = "nist-800-63b", CostKey = "CC-48210-DATA", Cluster = random_uuid.kafka_cluster.result }
}

# ---- data

resource "aws_glue_connection" "erp" {
  name = "erp"
  connection_properties = {
    JDBC_CONNECTION_URL = "jdbc:sqlserver://erp.corp.example:1433;databaseName=ledger"
    USERNAME            = "glue_reader"
    PASSWORD            = local.erp_password
  }
}

resource "aws_glue_connection" "warehouse" {
  name = "warehouse"
  connection_properties = {
    JDBC_CONNECTION_URL = "jdbc:postgresql://warehouse.corp.example:5432/marts?sslmode=require"
    SECRET_ID           = aws_secretsmanager_secret.warehouse.name
  }
}

resource "aws_glue_job" "etl" {
  for_each = {
    crm     = { "--source" = "jdbc:oracle:thin:replica/${local.crm_password}@//crm.corp.example:1521/CRM" }
    clicks  = { "--source" = "https://partner.blob.example/clicks?sv=2022-11-02&sp=rl&se=2030-01-01&sig=${local.blob_signature}" }
    compact = { "--partition-key" = "event_date", "--secret-name" = aws_secretsmanager_secret.warehouse.name, "--dedupe-key" = "order_id,line_no" }
  }
  name              = "etl-${each.key}"
  role_arn          = aws_iam_role.platform.arn
  default_arguments = merge({ "--job-language" = "python" }, each.value)
  command {
    script_location = "s3://lake-${random_id.lake.hex}/jobs/${md5(each.key)}.py"
  }
}

resource "aws_ecs_task_definition" "scheduler" {
  family = "airflow-scheduler"
  container_definitions = jsonencode([{
    name = "scheduler", image = local.image, memory = 2048
    environment = [
      { name = "AIRFLOW__CORE__FERNET_KEY", value = random_bytes.fernet.base64 },
      { name = "AIRFLOW__CORE__EXECUTOR", value = "LocalExecutor" },
    ]
  }])
}

resource "aws_ecs_task_definition" "lineage" {
  family = "lineage-export"
  container_definitions = jsonencode([{
    name    = "export", image = local.image, memory = 512
    command = ["lineage", "push", "--api-key", local.lineage_key, "--namespace", "prod"]
  }])
}

resource "aws_ecs_task_definition" "dbt" {
  family = "dbt"
  container_definitions = jsonencode([{
    name = "dbt", image = local.image, memory = 1024
    environment = [
      { name = "GIT_SHA", value = local.commit },
      { name = "DBT_PASSWORD_FILE", value = "/run/secrets/warehouse" },
      { name = "TOKEN_TTL_SECONDS", value = "3600" },
    ]
    secrets = [{ name = "DBT_PASSWORD", valueFrom = "${aws_secretsmanager_secret.warehouse.arn}:password::" }]
  }])
}

# ---- CI

resource "aws_codebuild_project" "build" {
  for_each = {
    backend = {
      env = { name = "SONAR_TOKEN", type = "PLAINTEXT", value = local.sonar_token }
      run = "mvn -B verify sonar:sonar"
    }
    frontend = {
      env = { name = "NODE_ENV", type = "PLAINTEXT", value = "production" }
      run = "npm config set //npm.corp.example/:_authToken ${local.npm_token} && npm ci"
    }
    images = {
      env = { name = "REGISTRY_PASSWORD", type = "PARAMETER_STORE", value = "/ci/registry/password" }
      run = "echo $REGISTRY_PASSWORD | docker login -u robot-ci --password-stdin harbor.corp.example"
    }
  }
  name         = "ci-${each.key}"
  service_role = aws_iam_role.platform.arn
  artifacts { type = "NO_ARTIFACTS" }
  environment {
    compute_type = "BUILD_GENERAL1_SMALL"
    image        = "aws/codebuild/standard:7.0"
    type         = "LINUX_CONTAINER"
    environment_variable {
      name  = each.value.env.name
      type  = each.value.env.type
      value = each.value.env.value
    }
  }
  source {
    type      = "S3"
    location  = "lake-${random_id.lake.hex}/src/${each.key}.zip"
    buildspec = yamlencode({ version = "0.2", phases = { build = { commands = [each.value.run] } } })
  }
}

resource "aws_launch_template" "runner" {
  name     = "ci-runner"
  key_name = aws_key_pair.runners.key_name
  user_data = base64gzip(join("\n", ["#cloud-config", yamlencode({
    write_files = [{
      path     = "/etc/gitlab-runner/config.toml"
      encoding = "b64"
      content  = base64encode("concurrent = 4\n[[runners]]\n  url = \"https://git.corp.example\"\n  token = \"${local.runner_token}\"\n  executor = \"docker\"\n")
    }]
  })]))
}

resource "aws_launch_template" "spark" {
  name = "spark-worker"
  user_data = base64encode(<<-SH
    #!/bin/sh
    curl -fsS -u deployer:${local.nexus_password} -o /opt/udfs.jar https://nexus.corp.example/raw/udfs.jar
    systemctl start spark-worker
  SH
  )
}

resource "aws_launch_template" "bastion" {
  name = "bastion"
  user_data = base64gzip(<<-SH
    #!/bin/sh
    echo '${trimspace(tls_private_key.deploy.public_key_openssh)}' >> /home/ops/.ssh/authorized_keys
    echo 'PasswordAuthentication no' >> /etc/ssh/sshd_config
    export PGPASSWORD="$(aws secretsmanager get-secret-value --secret-id ${aws_secretsmanager_secret.warehouse.name} --query SecretString --output text | jq -r .password)"
    echo '${sha256("agent")}  /opt/agent.tgz' | sha256sum -c
  SH
  )
}

resource "aws_cloudwatch_event_rule" "nightly" {
  name                = "nightly-refresh"
  schedule_expression = "cron(0 2 * * ? *)"
}

resource "aws_cloudwatch_event_target" "catalog" {
  rule = aws_cloudwatch_event_rule.nightly.name
  arn  = "arn:${data.aws_partition.current.partition}:lambda:eu-west-3:123456789012:function:catalog-sync"
  input = jsonencode({
    url  = "https://sso.corp.example/oauth2/token"
    body = "grant_type=client_credentials&client_id=catalog-sync&client_secret=${local.catalog_secret}"
  })
}

resource "aws_cloudwatch_event_target" "vacuum" {
  rule  = aws_cloudwatch_event_rule.nightly.name
  arn   = "arn:${data.aws_partition.current.partition}:lambda:eu-west-3:123456789012:function:vacuum"
  input = jsonencode({ idempotencyToken = uuidv5("dns", "vacuum.corp.example"), key = "tables/orders/_manifest.json" })
}

# ---- rendered configuration

resource "local_file" "config" {
  for_each = {
    "settings.xml"      = <<-XML
      <settings>
        <servers>
          <server><id>releases</id><username>deployer</username><password>${local.nexus_password}</password></server>
        </servers>
      </settings>
    XML
    "client.properties" = <<-INI
      bootstrap.servers=kafka.corp.example:9096
      sasl.mechanism=SCRAM-SHA-512
      sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="connect" password="${local.kafka_password}";
    INI
    "airflow.env"       = <<-ENV
      AIRFLOW__CORE__LOAD_EXAMPLES=False
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=postgresql+psycopg2://airflow:${urlencode(random_password.metadb.result)}@metadb.corp.example/airflow
    ENV
    "alertmanager.yml" = yamlencode({
      route     = { receiver = "chat" }
      receivers = [{ name = "chat", slack_configs = [{ channel = "#data", api_url = "https://chat.corp.example/hooks/${local.hook_path}" }] }]
    })
    "profiles.yml" = yamlencode({
      marts = { outputs = { prod = { account = var.warehouse_account, user = "DBT", password = "{{ env_var('DBT_PASSWORD') }}" } } }
    })
    "settings-ci.xml" = "<settings><servers><server><id>releases</id><password>$${env.NEXUS_PASSWORD}</password></server></servers></settings>\n"
    "env.example"     = "SONAR_TOKEN=\nNEXUS_PASSWORD=<your password here>\nDATABASE_URL=postgresql://airflow@localhost/airflow\n"
    "external-secret.yml" = yamlencode({
      kind = "ExternalSecret"
      spec = { data = [{ secretKey = "password", remoteRef = { key = aws_secretsmanager_secret.warehouse.name } }] }
    })
    "lock.json" = jsonencode({ "js-tokens" = { version = "4.0.0", integrity = "sha512-${base64sha512("js-tokens")}" } })
  }
  filename = "${path.module}/rendered/${each.key}"
  content  = each.value
}

resource "local_sensitive_file" "argo_repository" {
  filename = "${path.module}/rendered/argo-repository.yml"
  content = yamlencode({
    apiVersion = "v1", kind = "Secret", metadata = { name = "dags-repository" }
    data = {
      url           = base64encode("git@git.corp.example:data/dags.git")
      sshPrivateKey = base64encode(tls_private_key.deploy.private_key_openssh)
    }
  })
}

resource "local_file" "hive_site" {
  filename = "${path.module}/rendered/hive-site.xml"
  content_base64 = base64encode(<<-XML
    <configuration>
      <property><name>javax.jdo.option.ConnectionUserName</name><value>hive</value></property>
      <property><name>javax.jdo.option.ConnectionPassword</name><value>fakeH1veMeta5tore</value></property>
    </configuration>
  XML
  )
}

resource "terraform_data" "grafana_datasources" {
  input = {
    url     = "https://grafana.corp.example/api/datasources"
    headers = { Authorization = "Basic ${base64encode("admin:${random_password.grafana.result}")}" }
  }
}

resource "terraform_data" "warehouse_grants" {
  triggers_replace = ["CREATE USER bi_reader WITH PASSWORD 'fakeBi-Tulip-508';", "GRANT USAGE ON SCHEMA marts TO bi_reader;"]
}

resource "terraform_data" "runner_environment" {
  input = {
    HTTPS_PROXY = "http://ci:${local.proxy_password}@proxy.corp.example:3128"
    NO_PROXY    = "localhost,.corp.example"
  }
}

resource "terraform_data" "release" {
  triggers_replace = [local.commit, base64sha256("dags bundle")]
  input = {
    image                   = local.image
    cache_key               = "deps-${random_string.cache_namespace.result}"
    signing_key_fingerprint = tls_private_key.deploy.public_key_fingerprint_sha256
    oauth_client_id         = uuidv5("dns", "catalog.corp.example")
    notify                  = var.oncall_email
  }
}

# ---- outputs

output "repository_webhook" {
  value = { url = "https://ci.corp.example/hook", content_type = "json", secret = random_string.hook_hmac.result }
}

output "reporting_odbc" {
  value = "Driver={ODBC Driver 18 for SQL Server};Server=reports.corp.example;Uid=powerbi;Pwd=${local.reporting_password};Encrypt=yes"
}

output "coverage_upload" {
  value = "COVERAGE_TOKEN=${local.coverage_token} ./upload-coverage --sha ${local.commit}"
}

output "grafana_admin" {
  value     = "admin / ${random_password.grafana.result}"
  sensitive = true
}

output "warehouse_account" {
  value     = var.warehouse_account
  sensitive = true
}

output "warehouse_password_arn" { value = aws_secretsmanager_secret.warehouse.arn }
output "deploy_key" { value = data.tls_public_key.deploy.public_key_openssh }
output "kafka_cluster_id" { value = random_uuid.kafka_cluster.result }
output "metadb_url" { value = "postgresql://airflow@metadb.corp.example/airflow?sslmode=verify-full" }
