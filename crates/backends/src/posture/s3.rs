use std::collections::BTreeSet;

use http::Method;
use serde_json::{Value, json};

use super::policy::Policy;
use super::{Verdict, faultless, known, unless_hopeless, verdict};
use crate::Result;
use crate::s3::S3;
use crate::web::{Reply, text, text_in};

const BLOCKS: [&str; 4] =
    ["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"];

const FEWEST_DAYS_KEPT: u32 = 7;

/// A setting that was never made has no elements, apart from its error's.
async fn setting(s3: &S3, name: &str, action: &str) -> Result<Reply> {
    let reply = s3.request(Method::GET, "", &[(name, "")], None).await?;
    if reply.status == 404 && reply.element("Code") != "NoSuchBucket" {
        Ok(reply)
    } else {
        s3.accept(reply, action)
    }
}

async fn kms(s3: &S3, operation: &str, request: Value) -> Result<Value> {
    s3.call("kms", &format!("TrentService.{operation}"), request).await
}

/// What KMS says of the bucket's default key; null if that is no key of the customer's.
async fn default_key(s3: &S3) -> Result<Value> {
    let id =
        setting(s3, "encryption", "s3:GetEncryptionConfiguration").await?.element("KMSMasterKeyID");
    customer_key(s3, &id).await
}

async fn customer_key(s3: &S3, id: &str) -> Result<Value> {
    if id.is_empty() || id.contains("alias/aws/") {
        return Ok(Value::Null);
    }
    let key = kms(s3, "DescribeKey", json!({"KeyId": id})).await?["KeyMetadata"].take();
    Ok(if key["KeyManager"] == "CUSTOMER" { key } else { Value::Null })
}

async fn dedicated_key(s3: &S3, key: &Value) -> Verdict {
    let arn = text(&key["Arn"]);
    let state = text(&key["KeyState"]);
    if key.is_null() || state != "Enabled" {
        return Ok((
            false,
            if key.is_null() {
                "the bucket's default key is AWS's own".into()
            } else {
                format!("{arn} is {state}")
            },
        ));
    }
    // A client's `encrypt = true` overrides the default, so the state itself is asked.
    if !s3.key.is_empty() && !s3.key.ends_with('/') {
        let reply = s3.request(Method::GET, &s3.key, &[], Some("bytes=0-0")).await?;
        if reply.status != 404 {
            let reply = s3.accept(reply, "s3:GetObject")?;
            let own = reply.header("x-amz-server-side-encryption-aws-kms-key-id");
            if own != arn && customer_key(s3, own).await?.is_null() {
                return Ok((false, "the state is not under a key of yours, in spite of the bucket's default; set `kms_key_id`".into()));
            }
        }
    }
    Ok((true, arn.into()))
}

fn except(principals: &[&str]) -> String {
    if principals.is_empty() {
        String::new()
    } else {
        format!(", except for {}", principals.join(", "))
    }
}

/// No policy stops a lifecycle rule.
async fn early_expiry(s3: &S3) -> Result<Option<String>> {
    let reply = setting(s3, "lifecycle", "s3:GetLifecycleConfiguration").await?;
    let document = reply.xml()?;
    let mut rules = document.descendants().filter(|it| it.has_tag_name("Rule"));
    Ok(rules.find_map(|rule| {
        let prefix = text_in(rule, "Prefix");
        let part = |name| rule.children().find(|it| it.has_tag_name(name));
        let ends_current = part("Expiration").is_some_and(|it| ["Days", "Date"].iter().any(|name| !text_in(it, name).is_empty()));
        let ends_old = part("NoncurrentVersionExpiration")
            .is_some_and(|it| text_in(it, "NoncurrentDays").parse().is_ok_and(|days: u32| days < FEWEST_DAYS_KEPT));
        let applies = text_in(rule, "Status") == "Enabled" && (s3.key.starts_with(&prefix) || prefix.starts_with(&s3.key));
        (applies && (ends_current || ends_old)).then(|| {
            format!("the lifecycle rule {} expires states, or their versions within {FEWEST_DAYS_KEPT} days", text_in(rule, "ID"))
        })
    }))
}

async fn roles(s3: &S3, policy: &Policy, key: &Value) -> Verdict {
    let mut of_key = Policy(Value::Null);
    if !key.is_null() {
        let reply =
            kms(s3, "GetKeyPolicy", json!({"KeyId": key["Arn"], "PolicyName": "default"})).await?;
        of_key.0 = serde_json::from_str(text(&reply["Policy"])).unwrap_or_default();
    }
    let (by_bucket, faults) = policy.grantees("bucket's");
    let (by_key, more) = of_key.grantees("key's");
    let named: Vec<&str> = by_bucket.union(&by_key).copied().collect();
    let named = if named.is_empty() { "nobody".into() } else { named.join(", ") };
    faultless(
        [faults, more].concat(),
        format!("its own policies allow {named}; IAM policies may allow others"),
    )
}

pub async fn assess(s3: &S3) -> Result<Vec<(&'static str, Verdict)>> {
    let versioning = unless_hopeless(setting(s3, "versioning", "s3:GetBucketVersioning").await)?;
    let policy =
        setting(s3, "policy", "s3:GetBucketPolicy").await.map(|reply| Policy(reply.json()));
    let key = default_key(s3).await;
    let bucket = &s3.bucket;
    let rotation = async {
        let Some(arn) = known(&key)?.get("Arn") else {
            return Ok((false, "there is no key of your own".into()));
        };
        verdict(
            kms(s3, "GetKeyRotationStatus", json!({"KeyId": arn})).await?["KeyRotationEnabled"]
                == true,
            "it is on",
            "it is off",
        )
    };
    let deletion = async {
        if let Some(fault) = early_expiry(s3).await? {
            return Ok((false, fault));
        }
        let forbids = |action| known(&policy).ok()?.forbids(action, bucket);
        if let Some((some, more)) =
            forbids("s3:deletebucket").zip(forbids("s3:deleteobjectversion"))
        {
            let exempt = except(&Vec::from_iter(BTreeSet::from_iter([some, more].concat())));
            return Ok((
                true,
                format!("the policy forbids deleting the bucket and its versions{exempt}"),
            ));
        }
        let is_locked = !setting(s3, "object-lock", "s3:GetBucketObjectLockConfiguration")
            .await?
            .element("Mode")
            .is_empty();
        let is_guarded = is_locked || known(&versioning)?.element("MfaDelete") == "Enabled";
        known(&policy).map(drop).or_else(|fault| if is_guarded { Ok(()) } else { Err(fault) })?;
        verdict(
            is_guarded,
            "object lock or MFA delete is on",
            "no policy, object lock or MFA delete keeps versions from being deleted",
        )
    };
    let public =
        setting(s3, "publicAccessBlock", "s3:GetBucketPublicAccessBlock").await.and_then(|reply| {
            faultless(
                BLOCKS
                    .iter()
                    .filter(|name| reply.element(name) != "true")
                    .map(|name| format!("{name} is off"))
                    .collect(),
                "all four blocks are on",
            )
        });
    let networks = known(&policy).map(|policy| match policy.networks(bucket) {
        Some((networks, exempt)) => (true, networks.join(", ") + &except(&exempt)),
        None => (false, "the policy lets objects be read from any network".into()),
    });
    let logging = setting(s3, "logging", "s3:GetBucketLogging").await.map(|reply| {
        match &*reply.element("TargetBucket") {
            "" => {
                (false, "access logging is off; CloudTrail's data events are not looked at".into())
            }
            target => (true, format!("to {target}")),
        }
    });
    Ok(vec![
        ("dedicated-key", async { dedicated_key(s3, known(&key)?).await }.await),
        ("key-rotation", rotation.await),
        (
            "versioning",
            known(&versioning).and_then(|it| {
                verdict(it.element("Status") == "Enabled", "it is on", "it is off or suspended")
            }),
        ),
        ("deletion-protection", deletion.await),
        ("public-access", public),
        (
            "tls-only",
            known(&policy).and_then(|it| {
                verdict(
                    it.requires_tls(bucket),
                    "the policy denies plain http",
                    "the policy lets plain http through",
                )
            }),
        ),
        ("network-rules", networks),
        ("logging", logging),
        ("roles", async { roles(s3, known(&policy)?, known(&key)?).await }.await),
    ])
}
