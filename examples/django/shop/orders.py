from django.db import transaction

from shop.jobs import expire
from shop.models import Order


@transaction.atomic
def place_order(pay_within: str = "30m") -> Order:
    """Make an order and its deadline: both, or neither."""
    order = Order.objects.create()
    expire.once(delay=pay_within, key=str(order.pk), args={"order": order.pk})
    return order
