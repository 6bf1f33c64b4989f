use futures::FutureExt;

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

fn ready(queue: &Queue<u8>) -> Option<WorkItem<u8>> {
    queue.next().now_or_never()
}

#[tokio::test(start_paused = true)]
async fn routine_reconciles_leave_a_worker_for_an_urgent_one() {
    let queue = Queue::new(5);
    (0..9).for_each(|key| queue.push(&key, Due::now(false)));
    assert_eq!(std::iter::from_fn(|| ready(&queue)).count(), 4);
    queue.push(&8, Due::now(true));
    queue.push(&9, Due::now(true));
    assert_eq!(std::iter::from_fn(|| ready(&queue)).map(|item| item.key).collect::<Vec<_>>(), [8]);
}

#[tokio::test(start_paused = true)]
async fn a_push_during_a_reconcile_waits_for_it_and_enqueue_if_idle_does_nothing() {
    let queue = Queue::new(5);
    queue.push(&1, Due::now(true));
    let item = ready(&queue).unwrap();
    queue.push(&1, Due::now(true));
    assert!(ready(&queue).is_none());
    queue.finish(&item, Done::Unsettled(Due::after(MINUTE, false)));

    let (item, began) = (ready(&queue).unwrap(), Instant::now());
    queue.enqueue_if_idle(&1, Due::now(true));
    queue.finish(&item, Done::Unsettled(Due::after(MINUTE, false)));
    assert_eq!((queue.next().await.failures, began.elapsed()), (2, MINUTE));
}

#[tokio::test(start_paused = true)]
async fn a_slow_reconcile_gives_up_its_worker() {
    let (queue, began) = (Queue::new(1), Instant::now());
    (0..2).for_each(|key| queue.push(&key, Due::now(true)));
    let slow = ready(&queue).unwrap();
    let reconcile = queue.run(&slow, tokio::time::sleep(MINUTE).map(|()| Done::Forget));
    assert_eq!(tokio::join!(reconcile, queue.next().map(|_| began.elapsed())).1, SLOW_AFTER);
    assert_eq!(queue.state.lock().running, [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_key_leaves_nothing_behind() {
    let queue = Queue::new(1);
    queue.push(&1, Due::now(false));
    queue.finish(&ready(&queue).unwrap(), Done::Forget);
    assert!(queue.state.lock().entries.is_empty());
}

#[tokio::test(start_paused = true)]
async fn polls_that_are_soon_due_go_with_the_first_and_take_no_worker() {
    let (queue, began) = (Queue::new(1), Instant::now());
    for (key, seconds) in [(1, 60), (2, 80), (3, 120)] {
        queue.push(&key, Due::batched(Duration::from_secs(seconds)));
    }
    let mut keys: Vec<_> = queue.next_batch().await.into_iter().map(|poll| poll.key).collect();
    keys.sort_unstable();
    assert_eq!((keys, began.elapsed()), (vec![1, 2], MINUTE));
    assert!(ready(&queue).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_key_that_settled_just_before_a_round_joins_it_and_hastens_no_other() {
    let (queue, began) = (Queue::new(1), Instant::now());
    queue.push(&1, Due::batched(MINUTE));
    tokio::time::advance(MINUTE * 9 / 10).await;
    queue.push(&2, Due::now(false));
    queue.finish(&ready(&queue).unwrap(), Done::Settled(Due::batched(MINUTE)));
    for round in 1..=3 {
        let polls = queue.next_batch().await;
        assert_eq!((polls.len(), began.elapsed()), (2, MINUTE * round));
        polls.iter().for_each(|poll| queue.finish_poll(poll, Answer::Unchanged(Due::batched(MINUTE))));
    }
}

/// Rounds that stay apart each read the lists that their objects share.
#[tokio::test(start_paused = true)]
async fn jittered_polls_fall_into_one_round_however_they_were_spread() {
    let mut random = fastrand::Rng::with_seed(1);
    for groups in [2, 3, 4, 120] {
        let (queue, mut sizes) = (Queue::new(1), Vec::new());
        let mut interval = || Due::batched(MINUTE.mul_f64(1.0 - random.f64() / 10.0));
        for group in 0..groups {
            (group..240).step_by(groups.into()).for_each(|key: u8| queue.push(&key, interval()));
            tokio::time::advance(MINUTE * 9 / 10 / groups.into()).await;
        }
        for _ in 0..6 {
            let polls = queue.next_batch().await;
            for poll in &polls {
                tokio::time::advance(Duration::from_millis(20)).await;
                queue.finish_poll(poll, Answer::Unchanged(interval()));
            }
            sizes.push(polls.len());
        }
        assert_eq!(sizes[2..], [240; 4], "from {groups} groups");
    }
}

#[tokio::test(start_paused = true)]
async fn a_push_overrules_the_batch_that_has_its_key() {
    let queue = Queue::new(1);
    queue.push(&1, Due::batched(MINUTE));
    let poll = queue.next_batch().await.remove(0);
    queue.push(&1, Due::now(true));
    queue.finish_poll(&poll, Answer::Unchanged(Due::batched(MINUTE)));
    assert!(ready(&queue).unwrap().urgent);
}

#[tokio::test(start_paused = true)]
async fn a_change_is_reconciled_at_once_and_an_unanswered_poll_when_it_was_due() {
    let (queue, began) = (Queue::new(5), Instant::now());
    queue.push(&0, Due::batched(MINUTE));
    (1..3).for_each(|key| queue.push(&key, Due::batched(MINUTE * 5 / 4)));
    for poll in queue.next_batch().await.iter().filter(|poll| poll.key > 0) {
        queue.finish_poll(poll, if poll.key == 1 { Answer::None } else { Answer::Changed });
    }
    assert_eq!((queue.next().await.key, began.elapsed()), (2, MINUTE));
    assert_eq!((queue.next().await.key, began.elapsed()), (1, MINUTE * 5 / 4));
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_is_asked_for_again_during_its_batch_is_made_again() {
    let queue = Queue::new(1);
    queue.push(&1, Due::batched(MINUTE));
    let poll = queue.next_batch().await.remove(0);
    queue.push(&1, Due::batched(MINUTE));
    queue.finish_poll(&poll, Answer::Unchanged(Due::batched(MINUTE)));
    assert_eq!(queue.next_batch().now_or_never().map(|polls| polls.len()), Some(1));
}
