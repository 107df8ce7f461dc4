//! Signs in to a cloud with the credentials that its own tools would find, for a route that has no key.

#[cfg(feature = "aws")]
mod aws;
mod context;
#[cfg(feature = "gcp")]
mod google;

use std::{sync::Arc, time::Duration};

pub(super) use context::Sender;
use parking_lot::RwLock;

use super::HttpRequest;
use crate::{
    config::{Account, SignIn},
    vocabulary::{Failure, Reason, Secret},
};

/// More accounts than a gateway has at once. Only reloads add up to this many.
const KEPT: usize = 32;

/// Each account's credentials, which are fetched once and renewed near their end.
#[derive(Default)]
pub(super) struct Sessions(RwLock<Vec<Known>>);

/// An account, the proxy that it is reached through, and its session.
type Known = (SignIn, Option<Secret>, Arc<Session>);

pub(super) enum Session {
    #[cfg(feature = "aws")]
    Aws(aws::Aws),
    #[cfg(feature = "gcp")]
    Google(google::Google),
}

impl Sessions {
    pub(super) fn find(&self, sign_in: &SignIn, proxy: Option<&Secret>) -> Option<Arc<Session>> {
        let sessions = self.0.read();
        sessions.iter().find(|known| known.0 == *sign_in && known.1.as_ref() == proxy).map(|known| known.2.clone())
    }

    /// `None` if this build lacks the account's feature.
    pub(super) fn open(
        &self,
        sign_in: &SignIn,
        proxy: Option<&Secret>,
        sender: Sender,
        time_limit: Duration,
    ) -> Option<Arc<Session>> {
        let context = context::new(&sign_in.env, sender, time_limit);
        let session = match &sign_in.account {
            #[cfg(feature = "aws")]
            Account::Aws { service, region } => {
                let programs = aws::Programs { env: sign_in.env.clone(), time_limit };
                let context = context.with_command_execute(programs);
                Session::Aws(aws::Aws::new(context, service, region, sign_in.asks_metadata))
            }
            #[cfg(feature = "gcp")]
            Account::Google => Session::Google(google::Google::new(context, sign_in)),
            #[cfg(not(all(feature = "aws", feature = "gcp")))]
            _ => return None,
        };
        {
            let mut sessions = self.0.write();
            if sessions.len() >= KEPT {
                sessions.remove(0);
            }
            sessions.push((sign_in.clone(), proxy.cloned(), Arc::new(session)));
        }
        // Of turns that start together, all use the first one's.
        self.find(sign_in, proxy)
    }

    /// Drops credentials that were refused, so that the next request reads them afresh.
    pub(super) fn forget(&self, sign_in: &SignIn) {
        self.0.write().retain(|known| known.0 != *sign_in);
    }
}

impl Session {
    /// Signs the request, and returns the token that it now holds, which an error may echo.
    pub(super) async fn sign(&self, request: &mut HttpRequest) -> Result<Option<Secret>, Failure> {
        let (cloud, signed) = match self {
            #[cfg(feature = "aws")]
            Self::Aws(aws) => ("AWS", aws.sign(request).await),
            #[cfg(feature = "gcp")]
            Self::Google(google) => ("Google", google.sign(request).await.map(Some)),
        };
        signed.map_err(|error| {
            let reason = if error.is_retryable() { Reason::ServerError } else { Reason::Auth };
            Failure::new(reason, format!("could not sign in to {cloud}: {error}")).with_source(error).relayed()
        })
    }
}
