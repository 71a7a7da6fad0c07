"""Which errors share a cause."""

import pytest

from tickonce.policy.causes import cause_of


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("CardError: charge ch_3MtwBw of 1,234.50 was declined", "CardError: charge # of # was declined"),
        ("CardError: charge ch_NffrFeUf of 7 was declined", "CardError: charge # of # was declined"),
        ("KeyError: UUID('0b1f6c2e-9d4a-4c1b-8e7f-aaaaaaaaaaaa')", "KeyError: UUID('#')"),
        ("Bounce: no mailbox ann.lee+x@mail.example.org.", "Bounce: no mailbox #."),
        ("OSError: 10.0.0.7:5432 is down since 2027-01-04T03:00:00Z", "OSError: # is down since #"),
        ("HTTPError: GET /tenants/acme/invoices/17 failed", "HTTPError: GET /tenants/#/invoices/# failed"),
        ("ValueError: acme is not acmeville", "ValueError: # is not acmeville"),
        ("botocore.S3Error: bucket 7", "botocore.S3Error: bucket #"),
        ("Http404", "Http404"),
        ('ApiError: {"code": "card_declined"}', 'ApiError: {"code": "card_declined"}'),
        ("The command exited with 3.", "The command exited with #."),
    ],
)
def test_ids_and_numbers_are_disregarded_and_nothing_else(error, cause):
    assert cause_of(error, "acme") == cause == cause_of(cause)
