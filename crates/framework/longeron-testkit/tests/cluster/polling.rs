use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use longeron_testkit::{consistently, eventually, eventually_within};

const BRIEFLY: Duration = Duration::from_millis(250);

#[tokio::test]
async fn eventually_returns_the_first_success() -> Result<()> {
    let mut calls = 0;
    let value = eventually("the third call", async || {
        calls += 1;
        ensure!(calls >= 3);
        Ok(calls)
    });
    assert_eq!(value.await?, 3);
    Ok(())
}

#[tokio::test]
async fn giving_up_shows_what_was_awaited_and_the_last_error() {
    let outcome = eventually_within(BRIEFLY, "rain", async || Err::<(), _>(anyhow!("dry")).context("no clouds")).await;
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("rain") && error.contains("no clouds: dry"), "{error}");
}

#[tokio::test]
async fn a_check_that_hangs_does_not_outlast_the_limit() {
    assert!(eventually_within(BRIEFLY, "never", std::future::pending::<Result<()>>).await.is_err());
}

#[tokio::test]
async fn consistently_lasts_the_whole_period_and_fails_on_one_lapse() -> Result<()> {
    let start = Instant::now();
    consistently(BRIEFLY, "calm", async || Ok(())).await?;
    assert!(start.elapsed() >= BRIEFLY);

    let mut calls = 0;
    let outcome = consistently(Duration::from_secs(60), "calm", async || {
        calls += 1;
        ensure!(calls != 2, "a gust");
        Ok(())
    });
    let error = outcome.await.unwrap_err().to_string();
    assert!(error.contains("calm") && error.contains("a gust"), "{error}");
    Ok(())
}
