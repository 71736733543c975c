package dev.carpool.topology;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * What the role probes last found at one host, for operators.
 *
 * @param timeline null if the server does not show it
 * @param lag null for a primary, and while nobody probes
 * @param outdated it is not on the primary's timeline
 */
public record ProbedRole(
    boolean standby, @Nullable Long timeline, @Nullable Duration lag, boolean outdated) {}
