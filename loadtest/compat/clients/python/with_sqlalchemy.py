from collections.abc import Iterator

import modes
from sqlalchemy import create_engine, func, inspect, select, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

engine = create_engine("postgresql+psycopg://")


class Base(DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "item"
    id: Mapped[int] = mapped_column(primary_key=True)
    price: Mapped[int]


class Note(Base):
    __tablename__ = "note"
    id: Mapped[int] = mapped_column(primary_key=True)
    body: Mapped[str] = mapped_column(unique=True)


def check() -> None:
    Base.metadata.create_all(engine)
    print([(column["name"], str(column["type"])) for column in inspect(engine).get_columns("note")])
    with Session(engine) as session:
        for n in range(20):
            note = Note(body=f"note {n}")
            session.add(note)
            session.commit()
            print(note.id, note.body)
        try:
            with session.begin_nested():
                session.add(Note(body="note 1"))
        except IntegrityError as error:
            print(error.orig.sqlstate)
        print(session.scalar(select(func.sum(Item.price)).join(Note, Note.id == Item.id)))
        print(sum(session.scalars(select(Item.price).execution_options(yield_per=50))))
    with engine.connect().execution_options(isolation_level="SERIALIZABLE") as connection:
        for _ in range(10):
            print(connection.scalar(text("SHOW transaction_isolation")))
            connection.commit()


def read() -> Iterator[int]:
    for n in modes.IDS:
        with Session(engine) as session:
            yield session.get_one(Item, n).price


modes.main(check, read)
