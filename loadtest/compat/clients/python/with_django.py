import os
from collections.abc import Iterator

import django
import modes
from django.conf import settings
from django.db import IntegrityError, connection, models, transaction

DATABASE = {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
settings.configure(DATABASES={"default": DATABASE})
django.setup()


class Item(models.Model):
    price = models.IntegerField()

    class Meta:
        app_label = "shop"
        db_table = "item"


class Note(models.Model):
    body = models.TextField(unique=True)

    class Meta:
        app_label = "shop"


def check() -> None:
    with connection.schema_editor() as editor:
        editor.create_model(Note)
    Note.objects.bulk_create(Note(body=f"note {n}") for n in range(300))
    # Outside a transaction, iterator() declares a cursor WITH HOLD and fetches from it.
    for note in Note.objects.order_by("id").iterator(chunk_size=10):
        if note.id % 30 == 0:
            print(note.body, Item.objects.get(id=note.id).price)
    with transaction.atomic():
        print(sum(item.price for item in Item.objects.select_for_update().iterator(chunk_size=99)))
        try:
            with transaction.atomic():
                Note.objects.create(body="note 1")
        except IntegrityError as error:
            print(error.__cause__.sqlstate)
    print(Note.objects.aggregate(models.Count("id"), models.Max("body")))


def read() -> Iterator[int]:
    for n in modes.IDS:
        yield Item.objects.get(id=n).price


modes.main(check, read)
