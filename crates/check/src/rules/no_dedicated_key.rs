use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "no-dedicated-key",
    severity: Severity::Medium,
    summary: "A state is not under a key of its own",
    fix: "Set `kms_key_id`, or `kms_encryption_key`, to a key that serves only states",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        if let Some((place, s3)) =
            root.complete_backend("s3").filter(|(_, it)| !it.has("sse_customer_key"))
        {
            match s3.get("kms_key_id") {
                Some(key) if key.contains("alias/aws/") => found.in_root(root, place, "the key is AWS's own, which everyone in the account can use"),
                _ if s3.has("kms_key_id") => {}
                _ if s3.has("encrypt") => found.in_root(root, place, "`encrypt` with no `kms_key_id` asks for S3's own key, even if the bucket has another"),
                _ => found.in_root(root, place, "the backend names no key, so all depends on the bucket's default"),
            }
        }
        if let Some((place, _)) = root
            .complete_backend("gcs")
            .filter(|(_, it)| !it.has("kms_encryption_key") && !it.has("encryption_key"))
        {
            found.in_root(
                root,
                place,
                "the backend names no key, so all depends on the bucket's default",
            );
        }
    }
}
