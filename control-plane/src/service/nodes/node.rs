//! Nodes, as their operators manage them.

use harness_proto::{Result, v1};

use crate::{
    convert::view,
    domain::node::Node,
    service::{
        access::enrolment::{invite, with_token},
        call::{Call, Person},
    },
    store::{self, Page, Statement, Tx},
};

pub async fn invite_node(call: Call, _: v1::InviteNodeRequest) -> Result<v1::InviteNodeResponse> {
    let invited = call.space_command(async |tx, inviter| {
        invite(&call.service, &tx, None, Some(inviter.id)).await.map(|invitation| (tx, invitation))
    });
    Ok(v1::InviteNodeResponse { invitation: Some(with_token(&call.service, invited.await?).await?) })
}

pub async fn list_nodes(call: Call, request: v1::ListNodesRequest) -> Result<v1::ListNodesResponse> {
    let (tx, caller) = call.connect_as_person().await?;
    let Page { items, has_more } =
        store::node::list(&tx, caller.sees_only(), &request.after).await?.map(view::node);
    Ok(v1::ListNodesResponse { nodes: items, has_more })
}

pub async fn get_node(call: Call, request: v1::GetNodeRequest) -> Result<v1::GetNodeResponse> {
    let (.., node) = readable_node(&call, &request.node).await?;
    Ok(v1::GetNodeResponse { node: Some(view::node(node)) })
}

/// A Node that the caller may look at.
pub async fn readable_node(call: &Call, name: &str) -> Result<(Tx, Person, Node)> {
    let (tx, caller) = call.connect_as_person().await?;
    let node = store::node::find(&tx, name).await?;
    if !caller.admin {
        node.require_operator(caller.id, "look at it")?;
    }
    Ok((tx, caller, node))
}

pub async fn drain_node(call: Call, request: v1::DrainNodeRequest) -> Result<v1::DrainNodeResponse> {
    let node = change_node(&call, &request.node, async |_, caller, node| {
        node.require_operator(caller.id, "drain it")?;
        Ok(vec![store::node::set_draining(node.id, !request.undo)])
    });
    let node = node.await?;
    call.service.wakeups.sweep_now();
    Ok(v1::DrainNodeResponse { node: Some(node) })
}

pub async fn add_node_operator(
    call: Call,
    request: v1::AddNodeOperatorRequest,
) -> Result<v1::AddNodeOperatorResponse> {
    let node = change_node(&call, &request.node, async |tx, caller, node| {
        node.require_operator(caller.id, "name another")?;
        Ok(vec![store::node::add_operator(node.id, store::person::find(tx, &request.person).await?.id)])
    });
    Ok(v1::AddNodeOperatorResponse { node: Some(node.await?) })
}

pub async fn revoke_node(call: Call, request: v1::RevokeNodeRequest) -> Result<v1::RevokeNodeResponse> {
    let node = change_node(&call, &request.node, async |_, caller, node| {
        if !caller.admin {
            node.require_operator(caller.id, "revoke it")?;
        }
        Ok(vec![store::node::revoke(node.id), store::credential::revoke_node(node.id)])
    });
    Ok(v1::RevokeNodeResponse { node: Some(node.await?) })
}

async fn change_node(
    call: &Call,
    name: &str,
    decide: impl AsyncFnOnce(&Tx, &Person, &Node) -> Result<Vec<Statement>>,
) -> Result<v1::Node> {
    call.space_command(async |mut tx, caller| {
        let node = store::node::find(&tx, name).await?;
        let writes = decide(&tx, &caller, &node).await?;
        tx.write_all(writes);
        tx.flush().await?;
        let node = view::node(store::node::get(&tx, node.id).await?);
        Ok((tx, node))
    })
    .await
}
