//! Roles on paths.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{VariantArray, VariantNames};
use utoipa::ToSchema;

use crate::{Glob, Invalid};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Outputs,
    SensitiveOutputs,
    Plan,
    Read,
    Write,
    Approve,
    Apply,
    Audit,
    Operate,
    Admin,
}

impl Role {
    pub const ALL: &[Self] = <Self as VariantArray>::VARIANTS;

    pub fn includes(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Write, Self::Plan | Self::Read)
                    | (Self::Operate, Self::Audit)
                    | (Self::SensitiveOutputs, Self::Outputs)
            )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub role: Role,
    pub paths: Glob,
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.role, self.paths)
    }
}

impl FromStr for Grant {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || {
            let roles = <Role as VariantNames>::VARIANTS.join(", ");
            Invalid(format!("write ROLE:GLOB, such as write:prod/**. The roles are {roles}"))
        };
        let (role, paths) = text.split_once(':').ok_or_else(invalid)?;
        Ok(Self { role: role.parse().map_err(|_| invalid())?, paths: paths.parse()? })
    }
}
