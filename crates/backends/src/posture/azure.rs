use http::Method;
use serde_json::Value;

use super::{Verdict, faultless, known, unless_hopeless, verdict};
use crate::Result;
use crate::azure::{Azure, STORAGE_API};
use crate::web::{items, text};

/// The roles that read blobs, and then those that do so by listing the account's keys.
const DATA_ROLES: [&str; 3] = [
    "b7e6dc6d-f1e8-4753-8033-0f276bb0955b",
    "ba92f5b4-2d11-453d-a403-e96b0029c9fe",
    "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1",
];
const KEY_ROLES: [&str; 5] = [
    "8e3af657-a8ff-443c-a75c-2fe8c4bcb635",
    "b24988ac-6180-42a0-ab88-20f7382dd24c",
    "17d1049b-9a84-46fb-8f53-869881c3d3ab",
    "81a9662b-bebf-436f-a333-f67b29880f12",
    "c12c1c16-33a1-487b-954d-41c89c60f349",
];
const LOGS: [&str; 3] = ["StorageRead", "StorageWrite", "StorageDelete"];

fn unmet(conditions: &[(bool, &str)]) -> Vec<String> {
    conditions.iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault.to_string()).collect()
}

fn networks(account: &Value) -> Verdict {
    let rules = &account["networkAcls"];
    let allowed = items(&rules["ipRules"])
        .map(|it| text(&it["value"]))
        .chain(items(&rules["virtualNetworkRules"]).map(|it| text(&it["id"])));
    match (account["publicNetworkAccess"] == "Disabled", rules["defaultAction"] == "Deny") {
        (true, _) => Ok((true, "only private endpoints reach it".into())),
        (false, true) => {
            Ok((true, format!("the firewall admits [{}]", allowed.collect::<Vec<_>>().join(", "))))
        }
        (false, false) => Ok((false, "any network reaches it".into())),
    }
}

fn logging(settings: &Value) -> Verdict {
    let on: Vec<&Value> = items(&settings["value"])
        .flat_map(|it| items(&it["properties"]["logs"]))
        .filter(|it| it["enabled"] == true)
        .collect();
    let is_on = |name: &&&str| {
        on.iter().any(|it| {
            it["category"] == **name || matches!(text(&it["categoryGroup"]), "allLogs" | "audit")
        })
    };
    faultless(
        LOGS.iter()
            .filter(|name| !is_on(name))
            .map(|name| format!("{name} is not logged"))
            .collect(),
        "reads, writes and deletions are logged",
    )
}

fn roles(assignments: &Value, account: &Value, id: &str) -> Verdict {
    let mut readers = Vec::new();
    let mut faults = Vec::new();
    for it in items(&assignments["value"]).map(|it| &it["properties"]) {
        let has =
            |roles: &[&str]| roles.iter().any(|role| text(&it["roleDefinitionId"]).ends_with(role));
        let who = text(&it["principalId"]);
        let scope = text(&it["scope"]);
        if !(has(&DATA_ROLES) || has(&KEY_ROLES) && account["allowSharedKeyAccess"] != false) {
            continue;
        }
        readers.push(who);
        if matches!(text(&it["principalType"]), "" | "Unknown") {
            faults.push(format!("{who} no longer exists, and still has a role"));
        } else if !scope.to_lowercase().starts_with(&id.to_lowercase()) {
            faults.push(format!("{who} can read it through a role on all of {scope}"));
        }
    }
    readers.sort();
    faults.sort();
    faultless(faults, format!("built-in roles let [{}] read it", readers.join(", ")))
}

pub async fn assess(azure: &Azure) -> Result<Vec<(&'static str, Verdict)>> {
    let id = azure.resource_id().await?;
    let get =
        async |route: &str, api| azure.manage(Method::GET, &format!("{id}{route}"), api).await;
    let properties =
        async |route: &str| get(route, STORAGE_API).await.map(|mut it| it["properties"].take());
    let account = unless_hopeless(properties("").await)?;
    let service = properties("/blobServices/default").await;
    let container = format!("/blobServices/default/containers/{}", azure.container);
    let locks = get("/providers/Microsoft.Authorization/locks", "2020-05-01").await;
    let diagnostics = get(
        "/blobServices/default/providers/Microsoft.Insights/diagnosticSettings",
        "2021-05-01-preview",
    )
    .await;
    let assignments = get(
        &format!("{container}/providers/Microsoft.Authorization/roleAssignments"),
        "2022-04-01",
    )
    .await;
    let deletion = known(&service).and_then(|service| {
        let conditions = [
            (service["deleteRetentionPolicy"]["enabled"] == true, "blobs have no soft delete"),
            (
                service["containerDeleteRetentionPolicy"]["enabled"] == true,
                "containers have no soft delete",
            ),
            (items(&known(&locks)?["value"]).next().is_some(), "the account has no lock"),
        ];
        faultless(unmet(&conditions), "soft delete is on, and the account is locked")
    });
    let tls = known(&account).and_then(|it| {
        let conditions = [
            (it["supportsHttpsTrafficOnly"] == true, "plain http is allowed"),
            (text(&it["minimumTlsVersion"]) >= "TLS1_2", "TLS before 1.2 is allowed"),
        ];
        faultless(unmet(&conditions), "it takes TLS 1.2 or later")
    });
    let key =
        known(&account).map(|it| match it["encryption"]["keySource"] == "Microsoft.Keyvault" {
            true => (
                true,
                ["keyvaulturi", "keyname"]
                    .map(|name| text(&it["encryption"]["keyvaultproperties"][name]))
                    .join(" "),
            ),
            false => (false, "the key is Microsoft's own".into()),
        });
    Ok(vec![
        ("dedicated-key", key),
        (
            "versioning",
            known(&service)
                .and_then(|it| verdict(it["isVersioningEnabled"] == true, "it is on", "it is off")),
        ),
        ("deletion-protection", deletion),
        (
            "public-access",
            known(&account).and_then(|it| {
                verdict(
                    it["allowBlobPublicAccess"] == false,
                    "no container can be made public",
                    "a container can be made public",
                )
            }),
        ),
        ("tls-only", tls),
        // Absent means allowed.
        (
            "shared-keys",
            known(&account).and_then(|it| {
                verdict(it["allowSharedKeyAccess"] == false, "they are off", "they are allowed")
            }),
        ),
        ("network-rules", known(&account).and_then(networks)),
        ("logging", known(&diagnostics).and_then(logging)),
        ("roles", known(&assignments).and_then(|all| roles(all, known(&account)?, &id))),
    ])
}
