//! Clients that do anything in any order. [`Scene`] checks the invariants; this adds that every
//! request gets an answer, that a generation has one leader, and that all is freed in the end.

use std::collections::HashMap;

use super::*;

#[derive(Default)]
struct Client {
    id: String,
    generation: i32,
}

fn simulate(seed: u64) -> usize {
    let mut chance = fastrand::Rng::with_seed(seed);
    let max_size = chance.usize(2..7);
    let limits = Limits { pending_members: 3, group_bytes: 7000, ..Limits::default() };
    let mut scene = Scene::with(GroupSettings { max_size, ..settings() }, limits);
    let mut clients: [Client; 5] = Default::default();
    let (mut joins, mut syncs) = (Vec::<(usize, Call<JoinReply>)>::new(), Vec::new());
    let (mut leaders, mut assignments) = (HashMap::new(), 0);

    for _ in 0..400 {
        let index = chance.usize(..clients.len());
        let (name, Client { id, generation }) = (index.to_string(), &clients[index]);
        let who = Identity { member_id: id, instance_id: (index < 2).then_some(&name) };
        match chance.u8(..100) {
            0..35 => {
                let kind = [instance, instance, modern, modern, newcomer][index];
                let offers = chance.choice([&["x"][..], &["x", "y"], &["y", "x"], &["y"]]).unwrap();
                let timeout_ms = chance.choice([0, 5000, 60_000]).unwrap();
                let request = kind(&name).under(if chance.u8(..4) == 0 { "" } else { id });
                let request =
                    request.offering(offers).with(|it| it.rebalance_timeout_ms = timeout_ms);
                joins.push((index, scene.join(request)));
            }
            35..65 => syncs.push(scene.sync(id, *generation, &[(id, "share")])),
            65..75 => _ = scene.heartbeat_as(who, *generation),
            75..80 => _ = scene.commit(who, *generation, 1),
            80..83 => _ = scene.leave(who),
            83 => _ = scene.delete().map(|()| leaders.clear()),
            84 => {
                scene.restart();
                (joins, syncs, leaders) = Default::default();
            }
            _ => scene.pass(Duration::from_millis(chance.u64(..8000))),
        }
        joins.retain_mut(|(index, call)| {
            let Some(result) = call.poll() else { return true };
            match result {
                Ok(JoinReply::IdRequired(id)) => clients[*index].id = id.to_string(),
                Ok(JoinReply::Joined(Joined {
                    member_id,
                    generation,
                    members,
                    skip_assignment,
                    ..
                })) => {
                    if !members.is_empty() && !skip_assignment {
                        let leader = leaders.entry(generation).or_insert(member_id.clone());
                        assert_eq!(*leader, member_id, "seed {seed}");
                    }
                    clients[*index] = Client { id: member_id.to_string(), generation };
                }
                Err(_) => clients[*index].id.clear(),
            }
            false
        });
        syncs.retain_mut(|call| {
            call.poll().inspect(|it| assignments += usize::from(it.is_ok())).is_none()
        });
    }

    scene.pass(RETENTION * 2);
    assert!(joins.iter_mut().all(|(_, call)| call.poll().is_some()), "seed {seed}");
    assert!(syncs.iter_mut().all(|call| call.poll().is_some()), "seed {seed}");
    assert_eq!((scene.state(), &scene.stored), (None, &Stored::default()), "seed {seed}");
    assignments
}

#[test]
fn no_order_of_events_breaks_a_group() {
    let assignments: usize = (0..300).inspect(|seed| println!("seed {seed}")).map(simulate).sum();
    assert!(assignments > 1000, "only {assignments} syncs succeeded, so little was exercised");
}
