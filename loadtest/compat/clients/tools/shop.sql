CREATE SCHEMA shop;
CREATE TYPE shop.status AS ENUM ('new', 'paid');
CREATE TABLE shop.purchase (id serial PRIMARY KEY, item int REFERENCES item, status shop.status);
CREATE INDEX ON shop.purchase (item);
INSERT INTO shop.purchase (item, status) SELECT id, 'paid' FROM item, generate_series(1, 5) n;
CREATE VIEW shop.receipt AS SELECT p.id, i.name FROM shop.purchase p JOIN item i ON i.id = p.item;
CREATE FUNCTION shop.keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER keep BEFORE UPDATE ON shop.purchase FOR EACH ROW EXECUTE FUNCTION shop.keep();
SELECT lo_from_bytea(4242, 'a large object');
