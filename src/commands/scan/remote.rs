//! The states under a backend's URL.

use std::io;

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use statekeep_backends::history::Object;
use statekeep_backends::{Backend, Fault, NetworkOptions, moving};

use super::targets::{SNIFFED_BYTES, Target, is_named_like_one, starts_like_one};
use crate::commands::doctor::settings_of_url;

const AT_ONCE: usize = 4;

/// `None` for what is neither a state nor a plan.
async fn fetch(backend: &Backend, object: &Object) -> Result<Option<Vec<u8>>, Fault> {
    let is_wanted = object.name.is_empty()
        || is_named_like_one(&object.name)
        || starts_like_one(&backend.read(object, Some(SNIFFED_BYTES)).await?);
    Ok(if is_wanted { Some(backend.read(object, None).await?.into()) } else { None })
}

/// The pg backend and HCP Terraform, which have nothing but states.
async fn each_state(url: &str, take: &mut impl FnMut(Target)) -> Result<(), Fault> {
    let source = moving::source(url, settings_of_url(url).await).await?;
    for state in source.states().await? {
        for revision in &state.revisions {
            let content = source.read(&state, revision, None).await.map_err(io::Error::other);
            take(Target {
                name: revision.name.clone(),
                content: content.map(|content| content.unwrap_or_default().into()),
            });
        }
    }
    Ok(())
}

pub async fn each(url: &str, mut take: impl FnMut(Target)) {
    let list = async {
        let backend = Backend::open(settings_of_url(url).await, &NetworkOptions::default()).await?;
        backend.objects().await.map(|objects| (backend, objects))
    };
    // A query may be a SAS token, and what comes before an `@` a password.
    let name =
        url.split('?').next().unwrap_or_default().rsplit('@').next().unwrap_or_default().to_owned();
    if moving::is_database_or_service(url) {
        if let Err(fault) = each_state(url, &mut take).await {
            take(Target { name, content: Err(io::Error::other(fault)) });
        }
        return;
    }
    let (backend, mut objects) = match list.await {
        Ok((_, objects)) if objects.is_empty() => {
            return take(Target {
                name,
                content: Err(io::Error::other("nothing is stored there; check the prefix")),
            });
        }
        Ok(found) => found,
        Err(fault) => return take(Target { name, content: Err(io::Error::other(fault)) }),
    };
    objects.retain(|it| it.size > 0 && !it.name.ends_with(".tflock"));
    let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} objects")
        .unwrap_or(ProgressStyle::default_bar());
    let bar = ProgressBar::new(objects.len() as u64).with_style(style);
    let backend = &backend;
    let mut downloads = stream::iter(&objects)
        .map(|object| async move { (object, fetch(backend, object).await) })
        .buffered(AT_ONCE);
    while let Some((object, content)) = downloads.next().await {
        content
            .map_err(io::Error::other)
            .transpose()
            .into_iter()
            .for_each(|content| take(Target { name: backend.name_of(object), content }));
        bar.inc(1);
    }
    bar.finish_and_clear();
}
