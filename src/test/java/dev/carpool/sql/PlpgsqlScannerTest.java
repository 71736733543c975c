package dev.carpool.sql;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PlpgsqlScannerTest {
  @ParameterizedTest
  @CsvSource(
      delimiterString = " ==> ",
      quoteCharacter = '`',
      textBlock =
          """
          BEGIN NEW.updated_at = now(); $1 := 2; RETURN NEW; END ==> NONE
          <<top>> DECLARE n int := 0; r record; BEGIN SELECT a INTO STRICT n FROM t; GET DIAGNOSTICS n = ROW_COUNT; PERFORM 1; NULL; END top; ==> NONE
          BEGIN FOR i IN REVERSE 5..1 LOOP CONTINUE WHEN i > 2; END LOOP; FOR j IN a .. b LOOP EXIT; END LOOP l; END ==> NONE
          BEGIN FOR key, value IN SELECT * FROM t LOOP RETURN NEXT key; END LOOP; FOREACH x IN ARRAY a LOOP END LOOP; RETURN QUERY (TABLE t); END ==> NONE
          BEGIN IF a THEN RAISE 'no %', a; ELSIF b THEN RAISE EXCEPTION USING hint = 'log'; ELSE WHILE c LOOP END LOOP; END IF; END ==> NONE
          BEGIN RETURN 1; EXCEPTION WHEN no_data_found OR too_many_rows THEN CASE x WHEN 1 THEN NULL; WHEN 2 THEN NULL; END CASE; END ==> NONE
          BEGIN CASE WHEN a THEN BEGIN EXCEPTION WHEN division_by_zero THEN END; WHEN b THEN END CASE; END ==> NONE
          BEGIN RETURN 1; EXCEPTION WHEN no_data_found THEN CASE WHEN a THEN END CASE; WHEN OTHERS THEN END ==> UNSHAREABLE
          BEGIN RETURN 1; EXCEPTION WHEN SQLSTATE '55P03' THEN END ==> UNSHAREABLE
          BEGIN RAISE NOTICE 'x'; END ==> UNSHAREABLE
          BEGIN ASSERT a; END ==> UNSHAREABLE
          BEGIN OPEN c FOR SELECT 1; RETURN c; END ==> UNSHAREABLE
          DECLARE c CURSOR (n int) IS SELECT n; BEGIN FOR r IN c(1) LOOP END LOOP; END ==> UNSHAREABLE
          BEGIN PERFORM pg_sleep(1); END ==> UNSHAREABLE
          BEGIN RETURN statement_timestamp(); END ==> UNSHAREABLE
          BEGIN RETURN QUERY SHOW lock_timeout; END ==> UNSHAREABLE
          BEGIN FOR r IN SHOW ALL LOOP END LOOP; END ==> UNSHAREABLE
          BEGIN FOR r IN SELECT * FROM t FOR UPDATE LOOP END LOOP; END ==> UNSHAREABLE|LOCKS
          BEGIN LOCK t; END ==> UNSHAREABLE|LOCKS
          BEGIN INSERT INTO audit VALUES (TG_OP, row_to_json(OLD)); END ==> WRITES|UNSHAREABLE
          BEGIN FOR r IN EXPLAIN ANALYZE CREATE TEMP TABLE u AS SELECT LOOP END LOOP; END ==> TEMP|WRITES|UNKNOWN|UNSHAREABLE
          BEGIN FOR i IN 1..2. LOOP NULL; END LOOP; END ==> UNKNOWN|UNSHAREABLE
          BEGIN COMMIT; END ==> UNKNOWN|UNSHAREABLE
          BEGIN CALL p(); END ==> UNKNOWN|UNSHAREABLE
          BEGIN FROBNICATE t; END ==> UNKNOWN|UNSHAREABLE
          """)
  void knowsEachStatementOrSaysSo(String body, String effects) {
    assertThat(Analyses.describe(Analyzer.routine("plpgsql", body, true).effects()))
        .isEqualTo(effects);
  }
}
