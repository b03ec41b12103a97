//! What is reported about a secret: never its value, and never a snippet.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The member of a saved plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    pub address: String,
    pub attribute: String,
    pub rule: Rule,
    pub confidence: Confidence,
    pub remedy: Remedy,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    Catalog,
    PrivateKey,
    CredentialFormat,
    UrlPassword,
    CommandLine,
    SecretName,
    Copy,
    PasswordHash,
    Marked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Confidence {
    High,
    Medium,
    Low,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Remedy {
    WriteOnly,
    Ephemeral,
    Forget,
    Rotate,
    None,
}

impl Rule {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Catalog => "The attribute holds a secret by design",
            Self::PrivateKey => "A private key",
            Self::CredentialFormat => "A token or key in a format that its issuer uses",
            Self::UrlPassword => "A password or a webhook's key in a URL",
            Self::CommandLine => "A credential in a command, header or statement",
            Self::SecretName => "A value that is named as a secret and looks like one",
            Self::Copy => "A copy of a secret that was found elsewhere",
            Self::PasswordHash => "The hash of a password",
            Self::Marked => "A value that is marked sensitive and looks random",
        }
    }

    pub fn confidence(self) -> Confidence {
        match self {
            Self::Catalog
            | Self::PrivateKey
            | Self::CredentialFormat
            | Self::UrlPassword
            | Self::Copy => Confidence::High,
            Self::CommandLine | Self::SecretName | Self::PasswordHash => Confidence::Medium,
            Self::Marked => Confidence::Low,
        }
    }
}

impl Remedy {
    pub fn advice(self) -> &'static str {
        match self {
            Self::WriteOnly => {
                "Set the attribute's `_wo` twin, which is never stored (Terraform or OpenTofu 1.11)"
            }
            Self::Ephemeral => {
                "Use the `ephemeral` block of the same type, and feed it to write-only attributes"
            }
            Self::Forget => {
                "The resource only carries the value; `statekeep secrets evict` forgets it and keeps the real one"
            }
            Self::Rotate => {
                "Rotate it, and pass the new one by reference or from outside Terraform"
            }
            Self::None => {
                "The provider offers no way to keep it out of the state; limit who can read the state"
            }
        }
    }
}
