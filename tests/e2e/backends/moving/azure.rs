//! The stock azurerm backend on Azurite, which it reaches under the account's real name through a proxy.

use serde_json::json;

use super::{applied, assert_clean_here, assert_clean_there, run};
use crate::backends::azure::Azurite;
use crate::support::*;

with_tools!(states_move_in_from_azurite_and_back_out);

fn backend(key: &str) -> String {
    format!(
        "terraform {{\nbackend \"azurerm\" {{\nstorage_account_name = \"acme\"\ncontainer_name = \"states\"\nkey = \"{key}\"\nsnapshot = true\n}}\n}}\n"
    )
}

fn states_move_in_from_azurite_and_back_out() {
    let azurite = Azurite::start();
    let server = Server::start(Db::Sqlite);
    let azure = &azurite.variables;
    let admin = server.admin();
    let proxy = TlsFront::as_proxy_for("acme.blob.core.windows.net", &azurite.url);
    let through = format!("http://{}", proxy.host);
    let stock = vec![
        ("HTTPS_PROXY", through.clone()),
        ("HTTP_PROXY", through),
        ("SSL_CERT_FILE", proxy.file()),
        ("ARM_ACCESS_KEY", azurite.key.clone()),
        ("ARM_USE_CLI", "false".into()),
        ("ARM_USE_MSI", "false".into()),
    ];
    azurite.put("?restype=container", &[], "");
    applied(Client::Terraform1_15, &stock, &backend("estate/app.tfstate"));
    for number in 0..148 {
        let name =
            format!("estate/s{number}.tfstate{}", if number % 6 == 0 { "env:blue" } else { "" });
        azurite.blob(&name, &state(1));
        azurite.put(&format!("/{name}?comp=snapshot"), &[], "");
        azurite.blob(&name, &state(2));
    }
    let lease = |action: &str| {
        let id = if action == "acquire" { "x-ms-proposed-lease-id" } else { "x-ms-lease-id" };
        let headers = [
            ("x-ms-lease-action", action),
            (id, "11111111-2222-3333-4444-555555555555"),
            ("x-ms-lease-duration", "-1"),
        ];
        azurite.put("/estate/s1.tfstate?comp=lease", &headers, "");
    };
    lease("acquire");
    let import = || run(&admin, azure, "import azurerm://acme/states/estate/ prod --no-secrets");
    import()
        .exits(2)
        .says("estate/s1.tfstate: it is locked")
        .says("app.tfstateenv:blue: it is the workspace blue");
    lease("release");
    import().ok().says("Imported 1 version,");
    assert_eq!(admin.json("state list")["states"].as_array().unwrap().len(), 150);
    assert_eq!(admin.serials("prod/s6/blue"), json!([1, 2]));
    let serials = admin.serials("prod/app");
    assert!(serials.as_array().unwrap().len() >= 3, "{serials}");

    run(&admin, azure, "export prod/ azurerm://acme/states/back/ --history").ok();
    for (name, workspace) in [("app", "default"), ("app/blue", "blue")] {
        assert_clean_here(Client::OpenTofu, &admin, &format!("prod/{name}"), workspace);
        assert_clean_there(
            Client::Terraform1_15,
            &stock,
            &backend(&format!("back/{name}.tfstate")),
            workspace,
        );
    }
    run(&admin, azure, "import azurerm://acme/states/back/app.tfstate again").ok();
    assert_eq!(admin.serials("again"), serials);
}
