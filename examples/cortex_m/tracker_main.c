/* The firmware: feeds the recorded readings to the exported filter, and reports each pose. */
#include "board.h"
#include "tracker.h"
#include "tracker_data.h"

static _Alignas(TRACKER_ARENA_ALIGNMENT) unsigned char arena[TRACKER_ARENA_BYTES];
static float covariance[TRACKER_BELIEF_COVARIANCE_SIZE] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
static float pose[TRACKER_BELIEF_POSE_SIZE];

int main(void) {
    for (int step = 0; step < STEPS; step++) {
        /* The belief was donated, so it can be its own result. */
        int status = tracker_run(arena, covariance, pose, odometry[step], ranges[step], covariance, pose);
        if (status != TRACKER_OK) return status;
        board_report("pose", pose, TRACKER_BELIEF_POSE_SIZE);
    }
    uint32_t stack_bytes = board_deepest_stack();
    board_report("stack", &stack_bytes, 1);
    return 0;
}
