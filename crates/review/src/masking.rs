//! Hiding the values in a review.

use statekeep_api::{AttributeChange, Change, ReviewContent};
use statekeep_scan::mask;
use statekeep_scan::mask::Masker;

pub fn without_values(mut review: ReviewContent) -> ReviewContent {
    let planned = review.changes.iter_mut().flat_map(|change| &mut change.attributes);
    let others = review.differences.iter_mut().chain(&mut review.inputs);
    for attribute in planned.chain(others.flat_map(|it| &mut it.attributes)) {
        (attribute.before, attribute.after) = (None, None);
    }
    review
}

/// A value or a key may have turned out to be a secret since the upload.
pub fn masked_again(mut review: ReviewContent, masker: &Masker) -> ReviewContent {
    let ReviewContent { changes, risks, differences, inputs, may_exist, .. } = &mut review;
    let mut names: Vec<_> = may_exist.iter_mut().collect();
    let mut attributes = Vec::new();
    names.extend(risks.iter_mut().flat_map(|it| [&mut it.address, &mut it.message]));
    for change in changes {
        names.extend(change.moved_from.iter_mut().chain([&mut change.address]));
        attributes.extend(&mut change.attributes);
    }
    for change in differences.iter_mut().chain(inputs) {
        names.push(&mut change.address);
        attributes.extend(&mut change.attributes);
    }
    names.into_iter().for_each(|name| *name = masker.name(name));
    for attribute in attributes {
        masker.again(&mut attribute.path, [&mut attribute.before, &mut attribute.after]);
    }
    review
}

pub fn shown(mask::Change { address, action, attributes }: mask::Change) -> Change {
    let attribute =
        |mask::AttributeChange { path, before, after }| AttributeChange { path, before, after };
    Change {
        address,
        action: action.into(),
        attributes: attributes.into_iter().map(attribute).collect(),
    }
}
