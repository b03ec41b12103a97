//! Google Cloud: an access token, a service account's key, or the application default credentials.

use reqsign::google::{
    DefaultCredentialProvider, DefaultSigner, EnvCredentialProvider, RequestSigner,
    StaticCredentialProvider, TokenCredentialProvider,
};

use crate::Settings;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKENS: [&str; 2] = ["access_token", "GOOGLE_OAUTH_ACCESS_TOKEN"];
/// Each may be a key's JSON, or the name of its file.
const KEYS: [&str; 3] = ["credentials", "GOOGLE_BACKEND_CREDENTIALS", "GOOGLE_CREDENTIALS"];

/// Whether a setting names a credential, so that the default ones are not looked for.
pub fn is_given(settings: Settings) -> bool {
    settings.first(&TOKENS).or(settings.first(&KEYS)).is_some()
}

/// It fails only if a key's file cannot be read.
pub fn signer(settings: Settings) -> std::io::Result<DefaultSigner> {
    let signs = RequestSigner::new("storage").with_scope(SCOPE);
    let usual =
        reqsign::Signer::new(reqsign::default_context(), DefaultCredentialProvider::new(), signs);
    Ok(match (settings.first(&TOKENS), settings.first(&KEYS)) {
        (Some(token), _) => usual.with_credential_provider(TokenCredentialProvider::new(token)),
        (None, Some(given)) => {
            let key = if given.starts_with('{') { given } else { std::fs::read_to_string(given)? };
            usual.with_credential_provider(StaticCredentialProvider::new(key).with_scope(SCOPE))
        }
        // The default chain would pass over a file that it cannot use, and take another identity.
        (None, None) => match settings.first(&["GOOGLE_APPLICATION_CREDENTIALS"]) {
            Some(file) => {
                std::fs::File::open(file)?;
                usual.with_credential_provider(EnvCredentialProvider::new())
            }
            None => usual,
        },
    })
}

/// The token that the signer would put in a request, for a client that sends it itself.
pub async fn access_token(signer: &DefaultSigner) -> Result<String, String> {
    let request = http::Request::get("https://storage.googleapis.com/").body(());
    let (mut head, ()) = request.map_err(|error| error.to_string())?.into_parts();
    signer.sign(&mut head, None).await.map_err(|error| error.to_string())?;
    let header = head.headers.get(http::header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    let token = header.and_then(|it| it.strip_prefix("Bearer "));
    token.map(String::from).ok_or_else(|| "the credentials give no access token".into())
}
