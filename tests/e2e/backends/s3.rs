//! MinIO, which checks signatures and rights, and moto, which has the settings.

use std::path::Path;

use serde_json::json;

use super::{Variables, cli, diagnosed, leaky, lock_record, scanned, unsound, with};
use crate::support::*;

with_tools!(
    each_layer_on_minio,
    a_scan_reaches_every_page_version_and_workspace,
    a_lock_table_shows_its_holder_and_a_wrong_digest,
    the_bootstrap_passes_and_each_setting_undone_is_reported
);

/// Runs boto3 code, with a client for each service in `s3`, `kms` and `dynamodb`.
pub fn boto(variables: &Variables, code: &str) -> Finished {
    let clients = "import boto3, json\ns3, kms, dynamodb = (boto3.client(name) for name in ('s3', 'kms', 'dynamodb'))\n";
    finish(
        isolated(tool("moto/bin/python"))
            .envs(variables.clone())
            .env("AWS_DEFAULT_REGION", "eu-west-3")
            .args(["-c", &(clients.to_owned() + code)]),
    )
    .ok()
}

pub fn put(key: &str, content: &str) -> String {
    format!("s3.put_object(Bucket='states', Key={}, Body={})\n", json!(key), json!(content))
}

pub const BUCKET: &str = "s3.create_bucket(Bucket='states', CreateBucketConfiguration={'LocationConstraint': 'eu-west-3'})
s3.put_bucket_versioning(Bucket='states', VersioningConfiguration={'Status': 'Enabled'})\n";

fn each_layer_on_minio() {
    let folder = tempfile::tempdir().unwrap();
    let (_minio, aws) = minio(folder.path());
    boto(&aws, &(BUCKET.to_owned() + &put("broken", "{")));
    let backend = "terraform {\n backend \"s3\" {\n key = \"a b/app+1.tfstate\"\n use_lockfile = true\n use_path_style = true\n\
                   skip_credentials_validation = true\n skip_requesting_account_id = true\n }\n}\n";
    let mut root = Root::bare(
        Client::OpenTofu,
        Via::Unwrapped,
        &Caller::new("", ""),
        &(backend.to_owned() + Root::GATED),
    );
    root.variables = aws.clone();
    let here = root.file("").display().to_string();
    diagnosed(&aws, &here, Some("config")).says("has no bucket");
    finish(&mut root.local("init -backend-config=bucket=states")).ok();
    finish(&mut root.local("workspace new blue")).ok();
    let apply = Running::start(&mut root.local(Root::APPLY));
    root.wait_at_gate();
    diagnosed(&aws, &here, Some("lock"))
        .says("s3://states/env:/blue/a b/app+1.tfstate")
        .says("for apply")
        .says("force-unlock");
    root.open_gate();
    apply.finish().ok();
    diagnosed(&aws, &here, None).says("resources: 2");

    diagnosed(&aws, "s3://absent/x", Some("config")).says("NoSuchBucket");
    diagnosed(&aws, "s3://states/broken", Some("state"));
    diagnosed(&with(&aws, "AWS_SECRET_ACCESS_KEY", "wrong"), &here, Some("identity"))
        .says("SignatureDoesNotMatch");
    let nameless: Variables =
        aws.iter().filter(|(name, _)| !name.contains("KEY")).cloned().collect();
    diagnosed(&nameless, &here, Some("identity")).says("no credentials");

    let web = "role_arn=arn:aws:iam::0:role/any web_identity_token_file=absent".split(' ');
    let web: String =
        web.map(|it| format!(" --backend-config assume_role_with_web_identity.{it}")).collect();
    diagnosed(&aws, &format!("s3://states/broken{web}"), Some("identity"));

    // A session that may list, and nothing else.
    let file = folder.path().join("session");
    let policy = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "arn:aws:s3:::*"}]});
    let assume = format!(
        "boto3.client('sts').assume_role(RoleArn='arn:aws:iam::0:role/any', RoleSessionName='test', Policy='{policy}')['Credentials']"
    );
    boto(
        &aws,
        &format!(
            "it = {assume}\nopen({}, 'w').write(' '.join([it['AccessKeyId'], it['SecretAccessKey'], it['SessionToken']]))",
            json!(file)
        ),
    );
    let session = std::fs::read_to_string(file).unwrap();
    let limited = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
        .into_iter()
        .zip(session.split(' '))
        .fold(aws, |all, (name, it)| with(&all, name, it));
    diagnosed(&limited, &here, Some("permission")).says("s3:GetObject");
    assert_has(
        &unsound(&cli(&limited, "doctor --posture s3://states --format json").json()),
        "versioning unknown",
    );
    cli(&limited, "scan s3://states/broken").fails("not scanned");
}

fn a_scan_reaches_every_page_version_and_workspace() {
    let folder = tempfile::tempdir().unwrap();
    let secret = password();
    let (_minio, aws) = minio(folder.path());
    let filler = "for n in range(1001): s3.put_object(Bucket='states', Key=f'prod/a/{n}.tflock', Body=b'')\n";
    let objects = [
        put("prod/app.tfstate", &leaky(1, &secret)),
        put("prod/app.tfstate", &state(2)),
        put("prod/deleted", &leaky(1, &secret)),
        put("prod/notes.txt", &secret),
        put("env:/blue/prod/app.tfstate", &leaky(1, &secret)),
        put("env:/blue/dev/app.tfstate", &leaky(1, &secret)),
    ];
    boto(
        &aws,
        &[
            BUCKET,
            filler,
            &objects.concat(),
            "s3.delete_object(Bucket='states', Key='prod/deleted')",
        ]
        .concat(),
    );
    let expected = [
        "s3://states/env:/blue/prod/app.tfstate",
        "s3://states/prod/app.tfstate?versionId",
        "s3://states/prod/deleted?versionId",
    ];
    assert_eq!(scanned(&aws, "s3://states/prod/", &secret), expected);
    cli(&aws, "scan s3://states/typo/").fails("nothing is stored there");
}

fn a_lock_table_shows_its_holder_and_a_wrong_digest() {
    let moto = Moto::start();
    let aws = moto.variables();
    let target = "s3://states/app --backend-config dynamodb_table=locks";
    let table = "dynamodb.create_table(TableName='locks', BillingMode='PAY_PER_REQUEST', KeySchema=[{'AttributeName': 'LockID', 'KeyType': 'HASH'}],
        AttributeDefinitions=[{'AttributeName': 'LockID', 'AttributeType': 'S'}])\n";
    let item = |id: &str, name: &str, value: &str| {
        format!(
            "dynamodb.put_item(TableName='locks', Item={})\n",
            json!({"LockID": {"S": id}, name: {"S": value}})
        )
    };
    boto(
        &aws,
        &[BUCKET, table, &put("app", &state(1)), &item("states/app-md5", "Digest", "00")].concat(),
    );
    let advice =
        text(&diagnosed(&aws, target, Some("state")).says("states/app-md5").json()["next_step"]);
    boto(&aws, &item("states/app-md5", "Digest", advice.rsplit(' ').next().unwrap()));
    diagnosed(&aws, target, None);
    boto(&aws, &item("states/app", "Info", &lock_record()));
    diagnosed(&aws, target, Some("lock"))
        .says("user@runner has held it for 3h")
        .says("force-unlock lock-7");
}

fn the_bootstrap_passes_and_each_setting_undone_is_reported() {
    let moto = Moto::start();
    let aws = moto.variables();
    let mut root = Root::bare(Client::OpenTofu, Via::Unwrapped, &Caller::new("", ""), "");
    root.copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/bootstrap/s3"));
    root.write("moto.tf", "provider \"aws\" { s3_use_path_style = true }");
    let role = "\"arn:aws:iam::123456789012:role/some\"";
    root.write("terraform.tfvars", &format!("name = \"states\"\npipeline_roles = [{role}]\nemergency_role = {role}\nvpc_endpoints = [\"vpce-1\"]"));
    // The provider looks up a host name of its own for a bucket's tags.
    let url = &aws.iter().find(|(name, _)| *name == "AWS_ENDPOINT_URL").unwrap().1;
    root.variables = with(&with(&aws, "HTTP_PROXY", url), "HTTPS_PROXY", url);
    for line in ["init", Root::APPLY, "-chdir=guardrail init", "-chdir=guardrail validate"] {
        finish(&mut root.local(line)).ok();
    }
    let baseline = root.file("posture.json");
    std::fs::write(&baseline, cli(&aws, "doctor --posture s3://states --format json").ok().stdout)
        .unwrap();
    let posture =
        format!("doctor --posture s3://states --baseline {} --format json", baseline.display());
    cli(&aws, &posture).ok();

    let start = "B = {'Bucket': 'states'}
policy = json.loads(s3.get_bucket_policy(**B)['Policy'])
key = next(it['KeyId'] for it in kms.list_keys()['Keys'] if 'states' in kms.describe_key(KeyId=it['KeyId'])['KeyMetadata']['Description'])
def statements(edit): s3.put_bucket_policy(**B, Policy=json.dumps({**policy, 'Statement': edit(policy['Statement'])}))
def without(sid): statements(lambda all: [it for it in all if it.get('Sid') != sid])\n";
    let expiry = "s3.put_bucket_lifecycle_configuration(Bucket='states', LifecycleConfiguration={'Rules': [
        {'ID': 'tidy', 'Status': 'Enabled', 'Filter': {'Prefix': ''}, 'NoncurrentVersionExpiration': {'NoncurrentDays': 1}}]})";
    boto(&aws, expiry);
    assert_eq!(unsound(&cli(&aws, &posture).exits(2).json()), "deletion-protection fail");
    boto(&aws, &expiry.replace(": 1}", ": 90}"));
    cli(&aws, &posture).ok();

    let mut undone = Vec::new();
    for (name, code) in [
        ("key-rotation", "kms.disable_key_rotation(KeyId=key)"),
        (
            "dedicated-key",
            "s3.put_bucket_encryption(**B, ServerSideEncryptionConfiguration={'Rules': [{'ApplyServerSideEncryptionByDefault': {'SSEAlgorithm': 'AES256'}}]})",
        ),
        (
            "versioning",
            "s3.put_bucket_versioning(**B, VersioningConfiguration={'Status': 'Suspended'})",
        ),
        ("deletion-protection", "without('KeepHistory')"),
        ("public-access", "s3.delete_public_access_block(**B)"),
        ("network-rules", "without('OnlyFromTheRunners')"),
        ("logging", "s3.put_bucket_logging(**B, BucketLoggingStatus={})"),
        (
            "roles",
            "statements(lambda all: all + [{'Effect': 'Allow', 'Principal': {'AWS': 'AROAEXAMPLEDELETED'}, 'Action': 's3:GetObject', 'Resource': 'arn:aws:s3:::states/*'}])",
        ),
        ("tls-only", "without('OnlyTls')"),
    ] {
        boto(&aws, &format!("{start}{code}"));
        undone.push(format!("{name} fail"));
        let report = cli(&aws, &posture).exits(2).json();
        let mut found: Vec<String> = unsound(&report).split(", ").map(String::from).collect();
        found.sort();
        undone.sort();
        assert_eq!(found, undone);
        assert!(each(&report["changes"], "name").as_array().unwrap().contains(&json!(name)));
    }
}
