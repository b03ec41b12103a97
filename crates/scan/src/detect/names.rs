//! What a name says about its value. The last word decides: `db_password` names a secret, and
//! `password_length` does not.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// An id, an address, a setting: no secret, even among secrets.
    Public,
    None,
    /// A secret if it looks random.
    Maybe,
    /// A secret, unless it is the name of one.
    Secret,
    Token,
    /// A secret even if it is a plain word.
    Password,
}

/// Says only what form or which instance the value is.
fn is_filler(word: &str) -> bool {
    matches!(
        word,
        "value"
            | "val"
            | "b64"
            | "base64"
            | "hex"
            | "pem"
            | "plain"
            | "plaintext"
            | "text"
            | "string"
            | "str"
            | "raw"
            | "base"
            | "data"
            | "json"
            | "encoded"
            | "old"
            | "new"
            | "current"
            | "previous"
            | "prod"
            | "production"
            | "staging"
            | "dev"
            | "test"
            | "live"
            | "primary"
            | "secondary"
    ) || word.trim_start_matches('v').bytes().all(|byte| byte.is_ascii_digit())
}

fn is_public(word: &str) -> bool {
    matches!(
        word,
        "id" | "ids"
            | "arn"
            | "arns"
            | "name"
            | "names"
            | "user"
            | "username"
            | "email"
            | "host"
            | "hostname"
            | "fqdn"
            | "domain"
            | "port"
            | "address"
            | "ip"
            | "cidr"
            | "region"
            | "zone"
            | "bucket"
            | "database"
            | "dbname"
            | "engine"
            | "type"
            | "kind"
            | "mode"
            | "version"
            | "algorithm"
            | "identifier"
            | "namespace"
            | "fingerprint"
            | "thumbprint"
            | "checksum"
            | "digest"
            | "etag"
            | "md5"
            | "sha"
            | "sha1"
            | "sha256"
            | "sha512"
            | "commit"
            | "revision"
            | "image"
            | "tenant"
            | "subscription"
            | "account"
            | "project"
            | "ref"
            | "path"
            | "file"
            | "prefix"
            | "suffix"
            | "description"
            | "ca"
            | "pub"
            | "dn"
            | "uuid"
            | "guid"
    )
}

/// Lower-case words, split at punctuation and at the humps of camel case.
fn words(name: &str) -> String {
    let mut words = String::with_capacity(name.len() + 4);
    let mut after_lower = false;
    for c in name.chars() {
        if c.is_ascii_uppercase() && after_lower {
            words.push(' ');
        }
        words.push(if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        after_lower = c.is_ascii_lowercase();
    }
    words
}

pub fn hint(name: &str) -> Hint {
    let words = words(name);
    let mut telling = words.split_whitespace().rev().skip_while(|word| is_filler(word));
    let Some(last) = telling.next() else { return Hint::None };
    let before = telling.next().unwrap_or_default();
    if is_public(last)
        || matches!(before, "public" | "existing" | "encrypted" | "publishable")
        || words.starts_with("existing ")
    {
        return Hint::Public;
    }
    match last.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "pass" if matches!(before, "proxy" | "fastcgi" | "uwsgi" | "grpc") => Hint::None,
        "pwd" if before.is_empty() && name == "PWD" => Hint::None,
        "pass" | "pwd" | "pw" | "requirepass" | "masterauth" | "bindpw" | "rootpw" | "dbpass"
        | "storepass" | "keypass" => Hint::Password,
        word if ["password", "passwd", "passphrase"].iter().any(|end| word.ends_with(end)) => {
            Hint::Password
        }
        "token" => token(before),
        "key" => key(before),
        "secret"
            if matches!(
                before,
                "client"
                    | "api"
                    | "app"
                    | "shared"
                    | "webhook"
                    | "signing"
                    | "jwt"
                    | "session"
                    | "oauth"
            ) =>
        {
            Hint::Token
        }
        "psk" | "pat" | "bearer" => Hint::Token,
        word if [
            "apikey",
            "secretkey",
            "accesskey",
            "privatekey",
            "authkey",
            "token",
            "clientsecret",
        ]
        .iter()
        .any(|end| word.ends_with(end)) =>
        {
            Hint::Token
        }
        "credential" | "credentials" | "creds" | "auth" | "authorization" | "webhook" => {
            Hint::Secret
        }
        word if word.ends_with("secret") => Hint::Secret,
        "salt" | "pepper" | "seed" | "hmac" | "signing" | "jwt" | "sig" | "signature"
        | "cookie" | "license" | "sas" | "encryption" => Hint::Maybe,
        _ => Hint::None,
    }
}

fn token(before: &str) -> Hint {
    match before {
        "client" | "creation" | "idempotency" | "request" | "next" | "page" | "continuation"
        | "lock" | "change" | "verification" | "validation" | "dkim" | "update" | "sync"
        | "concurrency" | "revision" | "format" => Hint::Public,
        _ => Hint::Token,
    }
}

fn key(before: &str) -> Hint {
    match before {
        "api" | "secret" | "private" | "access" | "signing" | "encryption" | "master"
        | "shared" | "preshared" | "auth" | "authorization" | "license" | "account" | "client"
        | "session" | "app" | "application" | "hmac" | "admin" | "subscription" | "write"
        | "integration" | "routing" | "fernet" | "jwt" | "crypto" | "cookie" => Hint::Secret,
        "partition" | "hash" | "range" | "sort" | "row" | "cache" | "object" | "s3" | "kms"
        | "tag" | "index" | "idempotency" | "foreign" | "host" | "site" | "state" | "dedup"
        | "topology" | "gpg" | "pgp" | "ssh" | "pair" => Hint::Public,
        _ => Hint::Maybe,
    }
}

/// A key that says nothing itself, and so takes its meaning from a sibling or from its parent.
pub fn is_generic(key: &str) -> bool {
    [
        "value",
        "values",
        "default",
        "input",
        "output",
        "result",
        "content",
        "hex",
        "b64_std",
        "b64_url",
        "dec",
        "insecure_value",
        "plaintext",
        "plaintext_value",
        "string_value",
        "parametervalue",
        "parameter_value",
    ]
    .iter()
    .any(|generic| key.eq_ignore_ascii_case(generic))
}

/// The sibling that names a generic key, as in `{"name": "DB_PASSWORD", "value": "…"}`.
pub fn is_label(key: &str) -> bool {
    [
        "name",
        "key",
        "parameterkey",
        "parameter_name",
        "secret_name",
        "variable_name",
        "header_name",
        "headername",
    ]
    .iter()
    .any(|label| key.eq_ignore_ascii_case(label))
}

/// A map or list of secrets, whose own keys may say nothing.
pub fn is_collection(name: &str) -> bool {
    let ends_with = |end: &&str| {
        name.len()
            .checked_sub(end.len())
            .and_then(|at| name.get(at..))
            .is_some_and(|last| last.eq_ignore_ascii_case(end))
    };
    ["passwords", "secrets", "credentials", "api_keys", "apikeys"].iter().any(ends_with)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_telling_word_decides() {
        for (expected, names) in [
            (
                Hint::Password,
                "PGPASSWORD bindPassword SMTP_PASS /shop/smtp/password db_password_b64 Pwd",
            ),
            (Hint::Token, "REGISTRY_TOKEN oidc.gitlab.clientSecret apikey"),
            (Hint::Secret, "ApiKey SECRET_KEY_BASE X-API-Key secret"),
            (Hint::Maybe, "COOKIE_SEED passwordKey STRIPE_KEY"),
            (Hint::None, "PASSWORD_MIN_LENGTH TOKEN_URL http_tokens bypass proxy_pass"),
            (Hint::Public, "DB_SECRET_ARN existingSecret public_key client_token secretName"),
        ] {
            names.split(' ').for_each(|name| assert_eq!(hint(name), expected, "{name}"));
        }
    }
}
