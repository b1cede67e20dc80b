"""Every API in every version that is advertised, with no rights, too few and just enough."""

import re
from contextlib import closing
from uuid import UUID

import pytest

from acl_cases import CASES
from acl_scene import DENY, KINDS, Scene, User, acl, error_codes
from differential.brokers import served, until
from differential.codec import api_names
from harness.paths import REPOSITORY

pytestmark = pytest.mark.xdist_group("acls")

ID = re.compile(r"UUID\('(.*?)'\)")


@pytest.fixture(scope="module")
def advertised(request, super_user):
    """Each API's versions, the newest first."""
    if request.config.getoption("broker") == "kafka":
        versions = served(super_user)
    else:
        apis = super_user.call("ApiVersions", 0)["api_keys"]
        versions = {
            api_names()[it["api_key"]]: range(it["min_version"], it["max_version"] + 1)
            for it in apis
        }
    return {api: sorted(all, reverse=True) for api, all in versions.items()}


@pytest.mark.ottla_only
def test_every_version_of_every_api_has_a_case(advertised):
    def has_case(api, version):
        return any(it.api == api and version in it.versions for it in CASES)

    every = [(api, version) for api, versions in advertised.items() for version in versions]
    assert [it for it in every if not has_case(*it)] == []
    print(f"{len(advertised)} APIs, {len(every)} versions")


@pytest.mark.ottla_only
def test_the_manual_says_what_every_api_needs(advertised):
    table = (REPOSITORY / "docs/acls.md").read_text().partition("| API |")[2].partition("\n\n")[0]
    rows = [line.split("|") for line in table.splitlines()[2:]]
    said = {api: " ".join(row[2:]) for row in rows for api in row[1].strip().split(", ")}
    assert said.keys() == advertised.keys()
    for case in CASES:
        operations = {right.split()[0] for choice in case.choices() for right in choice}
        assert operations <= set(re.findall(r"\w+", said[case.api])), case


def gist(reply):
    """Without a scene's number, and the dump of the connection that Kafka's messages may have."""
    return re.sub(r"(?<=scene)\d+|Request\(processor[^']*", "", repr(reply))


class Walk:
    def __init__(self, case, versions, super_user, user):
        self.case, self.versions, self.super_user, self.user = case, versions, super_user, user
        self.scene = Scene().create(super_user)

    def ask(self, version, scene=None):
        # This logs in, so that what follows is a request like any other, even if it is SASL's.
        self.user.call("ApiVersions", 0)
        fields = self.case.request(scene or self.scene, version)
        return fields, self.user.call(self.case.api, version, **fields)

    def without_rights(self):
        """A thing that exists and one that does not get the same reply, which tells nothing."""
        self.super_user.grant()
        phantom = Scene()
        phantom.topic_id = self.scene.topic_id
        phantom.idle["producer_id"] = self.scene.idle["producer_id"]
        phantom.busy["producer_id"] = self.scene.busy["producer_id"]
        expected = next(iter(self.case.errors()), {self.case.refusal} - {None})
        for version in self.versions:
            fields, reply = self.ask(version)
            assert error_codes(reply) == expected, (version, reply)
            for secret in (Scene.NAME, ID):
                told = set(secret.findall(repr(reply))) - {str(UUID(int=0))}
                assert told <= set(secret.findall(repr(fields))), (version, reply)
            assert gist(self.ask(version, phantom)[1]) == gist(reply), version

    def with_all_rights_but(self, denied, expected):
        prefix = self.scene.prefix
        everything = [acl(f"All {kind}", prefix) for kind in KINDS]
        self.super_user.grant(*everything, *(acl(it, prefix, DENY) for it in denied))
        for version in self.versions:
            _, reply = self.ask(version)
            assert error_codes(reply) == expected, (denied, version, reply)
            assert not self.is_shown_in(reply), (denied, version, reply)

    def with_only(self, rights):
        self.super_user.grant(*(acl(it, self.scene.prefix) for it in rights))
        before = self.case.changes and self.scene.look(self.super_user)
        for version in self.versions:
            _, reply = self.ask(version)
            refusals = [it for it in error_codes(reply) if re.search("AUTHORIZATION|CLOSED", it)]
            assert not refusals, (rights, version, reply)
            assert self.is_shown_in(reply) or not self.case.shows, (rights, version, reply)
        if self.case.changes:
            until("the request to take effect", lambda: self.scene.look(self.super_user) != before)

    def is_shown_in(self, reply):
        return bool(self.case.shows) and getattr(self.scene, self.case.shows) in repr(reply)


@pytest.mark.parametrize("case", CASES, ids=lambda it: it.api)
def test_an_api_needs_its_rights_and_no_others(case, advertised, guarded_broker, super_user):
    versions = [it for it in advertised[case.api] if it in case.versions]
    with closing(User(guarded_broker.door)) as user:
        walk = Walk(case, versions, super_user, user)
        before = walk.scene.look(super_user)
        walk.without_rights()
        for choice, expected in zip(case.choices(), case.errors(), strict=True):
            walk.with_all_rights_but(choice, expected)
        assert walk.scene.look(super_user) == before

        usual = [choice[0] for choice in case.choices()]
        walk.with_only(usual)
        for index, choice in enumerate(case.choices()):
            for other in choice[1:]:
                rights = [*usual[:index], other, *usual[index + 1 :]]
                Walk(case, versions, super_user, user).with_only(rights)
