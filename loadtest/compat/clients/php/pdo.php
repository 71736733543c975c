<?php

function check(PDO $db): void
{
    $db->exec('CREATE TABLE note (id serial PRIMARY KEY, body text)');
    // Freeing a statement sends DEALLOCATE, here inside the transaction that used it.
    for ($n = 0; $n < 20; $n++) {
        $db->beginTransaction();
        $db->prepare('INSERT INTO note (body) VALUES (?)')->execute(["in a transaction $n"]);
        $db->commit();
    }
    $insert = $db->prepare('INSERT INTO note (body) VALUES (?)');
    for ($n = 0; $n < 50; $n++) {
        $insert->execute(["autocommit $n"]);
        try {
            echo $db->lastInsertId(), ' ', $db->lastInsertId('note_id_seq'), "\n";
        } catch (PDOException $error) {
            echo $error->getMessage(), "\n";
        }
    }
    try {
        $db->prepare('INSERT INTO note (id) VALUES (?)')->execute([1]);
    } catch (PDOException $error) {
        echo $error->getCode(), "\n";
    }
    $cursor = $db->prepare('SELECT body FROM note ORDER BY id', [PDO::ATTR_CURSOR => PDO::CURSOR_SCROLL]);
    $cursor->execute();
    echo $cursor->fetch(PDO::FETCH_NUM, PDO::FETCH_ORI_LAST)[0], "\n";
    echo $cursor->fetch(PDO::FETCH_NUM, PDO::FETCH_ORI_PRIOR)[0], "\n";
    echo $db->query('SELECT count(*) FROM note')->fetchColumn(), "\n";
}

function read(PDO $db): int
{
    $sum = 0;
    for ($id = 1; $id <= (int) getenv('READS'); $id++) {
        $select = $db->prepare('SELECT price FROM item WHERE id = ?');
        $select->execute([$id]);
        $sum += $select->fetchColumn();
    }
    return $sum;
}

if ($argv[1] === 'check') {
    check(new PDO('pgsql:'));
} elseif ($argv[1] === 'reader') {
    echo read(new PDO('pgsql:'));
} else {
    $command = escapeshellarg(PHP_BINARY) . ' ' . escapeshellarg(__FILE__) . ' reader';
    $readers = array_map(fn () => popen($command, 'r'), range(1, (int) getenv('READERS')));
    echo array_sum(array_map('stream_get_contents', $readers)), "\n";
}
