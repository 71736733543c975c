/** All that operators' tools see of the poolers: immutable snapshots and a control interface. */
@NullMarked
package dev.carpool.admin.snapshot;

import org.jspecify.annotations.NullMarked;
